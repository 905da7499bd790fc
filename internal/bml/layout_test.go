package bml

import (
	"encoding/json"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func processAmong(t *testing.T, ranks ...processAddress) *Process {
	n := new(Process)
	for _, a := range ranks {
		a.Version = addressVersion
		b, err := json.Marshal(a)
		require.NoError(t, err)
		n.rankAddresses = append(n.rankAddresses, b)
	}
	return n
}

func TestNeighboursHaveOneHostAndShareMemory(t *testing.T) {
	n := processAmong(t,
		processAddress{Host: "a", Neighbourhood: "x"}, processAddress{Host: "b", Neighbourhood: "x"},
		processAddress{Host: "a", Neighbourhood: "y"}, processAddress{Host: "a"}, processAddress{Host: "a"},
		processAddress{Host: "b", Neighbourhood: "x"}, processAddress{Host: "a", Neighbourhood: "x"})
	for rank, want := range []btl.PeerID{0, 1, 2, 3, 4, 1, 0} {
		assert.Equal(t, want, n.Neighbourhood(btl.PeerID(rank)), "rank %d", rank)
	}
}

func TestRanksPerCPU(t *testing.T) {
	n := processAmong(t, []processAddress{
		{Host: "bound", CPUs: cpuSet{0, 1}}, {Host: "bound", CPUs: cpuSet{1, 1}},
		{Host: "free", CPUs: cpuSet{0, 2}}, {Host: "free", CPUs: cpuSet{0, 2}},
		{Host: "full", CPUs: cpuSet{4, 2}}, {Host: "full", CPUs: cpuSet{4, 2}}, {Host: "full", CPUs: cpuSet{4, 1}},
	}...)
	n.Ranks = len(n.rankAddresses)
	n.LocalRanks = runtime.NumCPU() + 1 // as it looks to a rank that is bound
	for rank, want := range []int{1, 1, 1, 1, 2, 2, 2} {
		n.Self = btl.PeerID(rank)
		assert.Equal(t, want, n.ranksPerCPU(), "rank %d", rank)
	}
	n.Self = btl.PeerID(n.Ranks)
	for ranks, want := range map[int]int{runtime.NumCPU() - 1: 1, runtime.NumCPU(): 2} {
		n.LocalRanks = ranks
		assert.Equal(t, want, n.ranksPerCPU(), "a worker beside %d ranks", ranks)
	}
}
