package cases

import (
	"errors"
	"os"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
	"github.com/gorun-hpc/mpi/osc"
)

// touchPages scatters a zero to each page of a rank's part. That maps it in whichever process applies this rank's scatters.
func touchPages[T uint64 | float64](r *rank, win *osc.Window[T], owner int) error {
	var offs []int
	for at := 0; at < win.Len(owner); at += os.Getpagesize() / 8 {
		offs = append(offs, at)
	}
	return errors.Join(win.Scatter(r.ctx, make([]T, len(offs)), owner, offs, mpi.Replace), win.Flush(r.ctx, owner))
}

// touchedWindow returns a window of n zeros on each rank, in which neither a scatter nor the owner meets a page fault.
func touchedWindow[T uint64 | float64](r *rank, n int) (*osc.Window[T], error) {
	win, err := osc.Allocate[T](r.ctx, r.world, n)
	if err != nil {
		return nil, err
	}
	clear(win.Local())
	return win, errors.Join(win.Fence(r.ctx), touchPages(r, win, origin), touchPages(r, win, target), win.Fence(r.ctx))
}

// touchedSlice returns n zeros in Go's heap. A large make leaves its pages to the first access.
func touchedSlice[T any](n int) []T {
	s := make([]T, n)
	clear(s)
	return s
}

// hugeSlice is touchedSlice on the kind of pages that a resident part has, so that those are no advantage over Alltoallv.
func hugeSlice[T any](n int) (s []T, free func() error, err error) {
	b, err := shm.Private(n * raw.Size[T]())
	if err != nil {
		return nil, nil, err
	}
	clear(b)
	return raw.Slice[T](b), func() error { shm.Unmap(b); return nil }, nil
}
