package boot

import (
	"context"
	"os"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot/pmi"
)

func connectPMI(ctx context.Context) (Launcher, error) {
	c, err := pmi.Connect(ctx, func(rank int, cause error) { exitOrphaned(rank, "the PMI launcher", cause) })
	if err != nil {
		return nil, err
	}
	var checks []livenessCheck
	if startedBySrun() {
		checks = slurmChecks()
	} else if c.Size > 1 {
		c.Guard()
		checks = hydraChecks()
	}
	l, err := newStoreLauncher(ctx, c, c.Rank, checks, func() (Job, error) { return placeByHostname(ctx, c, c.Rank, c.Size) })
	if err == nil && startedBySrun() {
		l = newPMI2Launcher(l, c)
	}
	return l, err
}

// placeByHostname finds the ranks of this host. The launcher's PMI_process_mapping will not do: Slurm gets it wrong for
// arbitrary layouts.
func placeByHostname(ctx context.Context, s store, rank, size int) (Job, error) {
	job := Job{Rank: rank, Size: size}
	name, _ := os.Hostname()
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	layout, err := shareLayout(ctx, s, job, keyHosts, directory.Place{Host: string(bootID) + name})
	if err != nil {
		return Job{}, err
	}
	first := layout.Host(btl.PeerID(rank))
	job.Host = nodeName(int(first))
	for other := first; int(other) < size; other++ {
		if int(other) == rank {
			job.LocalRank = job.LocalSize
		}
		if layout.Host(other) == first {
			job.LocalSize++
		}
	}
	return job, nil
}
