package bml

import (
	"fmt"
	"math"
	"math/bits"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/settings"
)

const (
	// spareDescriptors covers the runtime, the listeners, the launcher, connections being made and a few windows.
	spareDescriptors = 32
	// shardDescriptors covers the listeners and pollers of each further shard of a worker.
	shardDescriptors = 16
)

// CheckDescriptors fails a process at its start if it lacks the descriptors that any job of its size takes: a rank's for
// the trees of its collectives, and a worker's for the ranks of its host. shards is 0 for a rank.
func (c *Config) CheckDescriptors(shards int) error {
	treePeers := 2 * bits.Len(uint(c.Ranks))
	local, remote := c.LocalRanks, min(c.Ranks-c.LocalRanks, treePeers)
	if shards == 0 {
		local = min(local, treePeers)
	}
	need, limit := c.descriptors(shards, local, remote), descriptorLimit()
	if uint64(need) <= limit {
		return nil
	}
	advice := "raise ulimit -n"
	if shards > 1 {
		advice += ", or lower " + settings.DPUThreads
	}
	return fmt.Errorf("a job of %d ranks needs %d open files per process, and the limit is %d: %s", c.Ranks, need, limit, advice)
}

// HasDescriptorsForAll reports whether each of a worker's shards could be connected to every rank.
func (c *Config) HasDescriptorsForAll(shards int) bool {
	return uint64(c.descriptors(shards, c.LocalRanks, c.Ranks-c.LocalRanks)) <= descriptorLimit()
}

// descriptors returns what a process needs if it, or each of its shards, has so many peers on its host and elsewhere.
func (c *Config) descriptors(shards, local, remote int) int {
	// A peer on this host costs a socket, or two if both call at once, and a descriptor while its memory is being mapped. A
	// peer on another host costs one socket, or three with TLS.
	const perLocal = 3
	perRemote := 1
	if encrypted, _ := c.Settings.Bool(settings.TLS); encrypted {
		perRemote = 3
	}
	shards = max(shards, 1)
	return spareDescriptors + shards*(perLocal*local+perRemote*max(remote, 0)) + (shards-1)*shardDescriptors
}

func descriptorLimit() uint64 {
	limit := syscall.Rlimit{Cur: math.MaxUint64}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // an unknown limit refuses nothing
	return limit.Cur
}
