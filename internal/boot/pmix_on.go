//go:build pmix

package boot

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/boot/pmix"
)

func connectPMIx(ctx context.Context) (Launcher, error) {
	c, err := pmix.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return overStore(ctx, c, Job{Rank: c.Rank, Size: c.Size, LocalRank: c.LocalRank, LocalSize: c.LocalSize, Host: nodeName(c.Node)})
}
