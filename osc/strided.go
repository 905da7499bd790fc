package osc

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// Strides describes evenly spaced blocks, such as a column of a grid. All four count elements.
type Strides struct {
	// Count is the number of blocks, and Len the length of each.
	Count, Len int
	// Local is the distance from one block's start to the next in the caller's slice, and Remote
	// that in the window. With more than one block, neither may be less than Len.
	Local, Remote int
}

// PutStrided is a Put of each block: the i-th goes from src[i*s.Local:] to the offset off+i*s.Remote.
func (w *Window[T]) PutStrided(ctx context.Context, src []T, rank, off int, s Strides) error {
	return wrap.Rank("PutStrided to", rank, w.inner().PutStrided(ctx, raw.Bytes(src), len(src), rank, off, window.Strides(s)))
}

// GetStrided is a Get of each block: the i-th goes from the offset off+i*s.Remote to dst[i*s.Local:].
func (w *Window[T]) GetStrided(ctx context.Context, dst []T, rank, off int, s Strides) error {
	return wrap.Rank("GetStrided from", rank, w.inner().GetStrided(ctx, raw.Bytes(dst), len(dst), rank, off, window.Strides(s)))
}
