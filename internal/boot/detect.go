package boot

import "context"

// Detect connects to the launcher that started this process.
// Without one, the process is a world of one.
func Detect(_ context.Context) (Launcher, error) {
	return alone(), nil
}
