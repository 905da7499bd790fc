package agent

import (
	"slices"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// bind returns the CPUs of each of this host's ranks. A rank with none is not bound.
func bind(to proto.Binding, ranks int, findCores func() ([][]int, error)) ([][]int, error) {
	sets := make([][]int, ranks)
	if to == proto.BindNone {
		return sets, nil
	}
	cores, err := findCores()
	switch {
	case to == proto.BindShare && err != nil: // the default must work everywhere
		return sets, nil
	case err != nil:
		return nil, err
	case to == proto.BindShare:
		return shares(cores, ranks), nil
	}
	return inTurn(cores, ranks), nil
}

// shares divides the cores among the ranks, or their hardware threads if the cores are too few. Left to itself, the
// kernel often wakes a rank on the CPU of the rank that woke it, and takes milliseconds to part them. Every CPU is given
// out, so that jobs that share a host overlap evenly.
//
// More ranks than CPUs are dealt out to the CPUs if each then gets the same number. Otherwise the kernel does better, by
// moving ranks about.
func shares(cores [][]int, ranks int) [][]int {
	if ranks > len(cores) {
		cores = slices.Collect(slices.Chunk(slices.Concat(cores...), 1))
	}
	sets := make([][]int, ranks)
	switch {
	case ranks%len(cores) == 0:
		return inTurn(cores, ranks)
	case ranks > 1 && ranks < len(cores):
		for rank := range sets {
			sets[rank] = slices.Concat(cores[rank*len(cores)/ranks : (rank+1)*len(cores)/ranks]...)
		}
	}
	return sets
}

func inTurn(cores [][]int, ranks int) [][]int {
	return slices.Repeat(cores, ranks/len(cores)+1)[:ranks]
}
