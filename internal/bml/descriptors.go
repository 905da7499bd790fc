package bml

import (
	"fmt"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// spareDescriptors covers the runtime, the listeners, the launcher, connections being made and a few windows.
const spareDescriptors = 32

// checkDescriptors fails a job at its start that might otherwise run out in the
// middle, since connections are made on first use.
func (c *Config) checkDescriptors() error {
	// A neighbour takes a socket for each direction and, until it has taken it, a ring. An encrypted connection takes three.
	const perLocal = 3
	perRemote := 1
	if encrypted, _ := c.Settings.Bool(settings.TLS); encrypted {
		perRemote = 3
	}
	need := spareDescriptors + perLocal*c.LocalRanks + perRemote*max(c.Ranks-c.LocalRanks, 0)
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil && limit.Cur < uint64(need) {
		return fmt.Errorf("a job of %d ranks needs %d open files per process, and the limit is %d: raise ulimit -n", c.Ranks, need, limit.Cur)
	}
	return nil
}
