package bml

import (
	"encoding/json"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestLayout(t *testing.T) {
	var n Process
	for _, c := range []processAddress{
		{Host: "bound", CPUs: cpuSet{0, 1}}, {Host: "bound", CPUs: cpuSet{1, 1}},
		{Host: "free", CPUs: cpuSet{0, 2}}, {Host: "free", CPUs: cpuSet{0, 2}},
		{Host: "full", CPUs: cpuSet{4, 2}}, {Host: "full", CPUs: cpuSet{4, 2}}, {Host: "full", CPUs: cpuSet{4, 1}},
	} {
		c.Version = addressVersion
		b, err := json.Marshal(c)
		require.NoError(t, err)
		n.rankAddresses = append(n.rankAddresses, b)
	}
	assert.Equal(t, Layout{Runs: 2}, n.Layout([]btl.PeerID{0, 1, 2, 3}))
	assert.Equal(t, Layout{Runs: 4}, n.Layout([]btl.PeerID{0, 2, 1, 3}))
	assert.Equal(t, Layout{Runs: 1, Crowded: true}, n.Layout([]btl.PeerID{4, 5}), "the job's other ranks want the CPUs too")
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
