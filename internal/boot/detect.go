package boot

import (
	"context"
	"fmt"
	"os"
)

// Detect connects to the launcher that started this process.
// Without one, the process is a world of one.
func Detect(ctx context.Context) (Launcher, error) {
	if address := os.Getenv(EnvAgent); address != "" {
		l, err := dialGorun(ctx, address)
		if err != nil {
			return nil, fmt.Errorf("connect to gorun: %w", err)
		}
		return l, nil
	}
	return alone(), nil
}
