package bml

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
)

func TestRanksPerCPU(t *testing.T) {
	on := func(host string, first, cpus int) directory.Place {
		return directory.Place{Host: host, FirstCPU: first, CPUs: cpus}
	}
	n := &Process{directory: &directory.Directory{Layout: directory.NewLayout([]directory.Place{
		on("bound", 0, 1), on("bound", 1, 1), on("free", 0, 2), on("free", 0, 2), on("full", 4, 2), on("full", 4, 2), on("full", 4, 1),
	})}}
	n.Ranks = n.directory.Ranks()
	n.LocalRanks = runtime.NumCPU() + 1 // as it looks to a rank that is bound
	for rank, want := range []int{1, 1, 1, 1, 2, 2, 2} {
		n.Self = btl.PeerID(rank)
		assert.Equal(t, want, n.RanksPerCPU(), "rank %d", rank)
	}
	n.Self = btl.PeerID(n.Ranks)
	for ranks, want := range map[int]int{runtime.NumCPU() - 1: 1, runtime.NumCPU(): 2} {
		n.LocalRanks = ranks
		assert.Equal(t, want, n.RanksPerCPU(), "a worker beside %d ranks", ranks)
	}
}
