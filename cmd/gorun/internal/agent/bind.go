package agent

import (
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// bind returns the CPUs of each of this host's ranks. A rank with none is not bound.
func bind(to proto.Binding, ranks int) ([][]int, error) {
	sets := make([][]int, ranks)
	if to == proto.BindNone {
		return sets, nil
	}
	cores, err := proc.Cores()
	switch {
	case to == proto.BindShare && errors.Is(err, errors.ErrUnsupported):
		return sets, nil
	case err != nil:
		return nil, err
	case to == proto.BindShare:
		return shares(cores, ranks), nil
	}
	for rank := range sets {
		sets[rank] = cores[rank%len(cores)]
	}
	return sets, nil
}

// shares divides the cores among the ranks, or their hardware threads if the cores are too few. Left to itself, the
// kernel often wakes a rank on the CPU of the rank that woke it, and takes milliseconds to part them. Every CPU is given
// out, so that jobs that share a host overlap evenly.
//
// More ranks than CPUs stay unbound, because only the kernel can see which of them have work.
func shares(cores [][]int, ranks int) [][]int {
	if ranks > len(cores) {
		cores = slices.Collect(slices.Chunk(slices.Concat(cores...), 1))
	}
	sets := make([][]int, ranks)
	if ranks == 1 || ranks > len(cores) {
		return sets
	}
	for rank := range sets {
		sets[rank] = slices.Concat(cores[rank*len(cores)/ranks : (rank+1)*len(cores)/ranks]...)
	}
	return sets
}
