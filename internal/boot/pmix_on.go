//go:build pmix

package boot

import (
	"context"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/internal/boot/pmix"
)

func connectPMIx(ctx context.Context) (Launcher, error) {
	c, err := pmix.Connect(ctx)
	if err != nil {
		return nil, err
	}
	job := Job{Rank: c.Rank, Size: c.Size, LocalRank: c.LocalRank, LocalSize: c.LocalSize, Host: nodeName(c.Node)}
	if startedBySrun() {
		return newStoreLauncher(ctx, c, c.Rank, slurmChecks(), func() (Job, error) { return job, awaitArrivals(ctx, c) })
	}
	return newStoreLauncher(ctx, c, c.Rank, []livenessCheck{pmixCheck(c)}, func() (Job, error) { return job, nil })
}

// pmixCheck asks the launcher's daemon on this host.
func pmixCheck(c *pmix.Client) livenessCheck {
	return livenessCheck{
		period: 2 * time.Second, turn: c.LocalRank, turns: c.LocalSize, startDelay: shortStartDelay,
		find: func(ctx context.Context) error {
			if rank, found := c.Ended(ctx); found {
				return fmt.Errorf("rank %d ended before or during Init", rank)
			}
			return nil
		},
	}
}

// awaitArrivals is a barrier without a time limit. Slurm fails a fence that lasts longer than PMIxTimeout, and a fence
// cannot be tried again, but a get can. So the ranks form a tree, each publishes a key once its children have, and all
// wait for the root's key.
func awaitArrivals(ctx context.Context, c *pmix.Client) error {
	const key, fanIn = "gompi-arrived", 16
	for child := c.Rank*fanIn + 1; child <= (c.Rank+1)*fanIn && child < c.Size; child++ {
		if err := c.Await(ctx, child, key); err != nil {
			return err
		}
	}
	if err := c.Put(ctx, key, []byte{1}); err != nil {
		return err
	}
	return c.Await(ctx, 0, key)
}
