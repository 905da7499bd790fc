package bml

import (
	"fmt"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/settings"
)

const (
	// spareDescriptors covers the runtime, the listeners, the launcher, connections being made and a few windows.
	spareDescriptors = 32
	// shardDescriptors covers the listeners and pollers of each further shard of a worker.
	shardDescriptors = 16
)

// CheckDescriptors fails a job at its start if it might run out of descriptors. Connections are made on first use,
// so it would otherwise fail in the middle. The worker of this host, if known, has shards for hostRanks ranks.
func (c *Config) CheckDescriptors(shards, hostRanks int) error {
	var limit syscall.Rlimit
	need := c.descriptors(shards, hostRanks)
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || limit.Cur >= uint64(need) {
		return nil
	}
	advice := "raise ulimit -n"
	if shards > 1 {
		advice += ", or lower " + settings.DPUThreads
	}
	return fmt.Errorf("a job of %d ranks needs %d open files per process, and the limit is %d: %s", c.Ranks, need, limit.Cur, advice)
}

func (c *Config) descriptors(shards, hostRanks int) int {
	// A rank on this host costs a socket for each direction, and the descriptor of a ring until it has mapped that. A
	// rank on another host costs one socket, or three with TLS.
	const perLocal = 3
	perRemote := 1
	if encrypted, _ := c.Settings.Bool(settings.TLS); encrypted {
		perRemote = 3
	}
	peers := perLocal*c.LocalRanks + perRemote*max(c.Ranks-c.LocalRanks, 0)
	// A shard costs what a rank does, and other hosts are taken to have as many for each rank.
	peers += peers * shards / max(hostRanks, 1)
	if c.isRank(c.Self) || shards == 0 {
		return spareDescriptors + peers
	}
	return spareDescriptors + shards*peers + (shards-1)*shardDescriptors
}
