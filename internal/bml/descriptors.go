package bml

import (
	"fmt"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// spareDescriptors covers the runtime, the listeners, the launcher, connections being made and a few windows.
const spareDescriptors = 32

// checkDescriptors fails a job at its start if it might run out of descriptors. Connections are made on first use,
// so it would otherwise fail in the middle.
func (c *Config) checkDescriptors() error {
	// A rank on this host costs a socket for each direction, and the descriptor of a ring until it has mapped that. A
	// rank on another host costs one socket, or three with TLS.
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
