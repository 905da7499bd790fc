package osc

import (
	"context"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Accumulate combines src into a rank's window, from the offset off on.
//
// Accumulate, GetAccumulate, FetchOp, CompareSwap and Scatter are atomic per element against
// each other, for elements of 1, 2, 4 or 8 bytes. Arrays and complex sums are atomic per number.
// Replace on a wider element, and Prod on a complex128, are plain writes.
// One rank's calls of these five, and of Gather, apply to an element in the order in which they were made.
func (w *Window[T]) Accumulate(ctx context.Context, src []T, rank, off int, op mpi.Op) error {
	return wrap.Rank("Accumulate to", rank, w.inner().Accumulate(ctx, raw.Bytes(src), len(src), rank, off, datatype.Op(op)))
}

// GetAccumulate is Accumulate that fills dst with what the elements held before. src has the length
// of dst, and may be the same slice. With mpi.NoOp it is an atomic Get, and src may be nil.
func (w *Window[T]) GetAccumulate(ctx context.Context, src, dst []T, rank, off int, op mpi.Op) error {
	err := w.inner().GetAccumulate(ctx, raw.Bytes(src), raw.Bytes(dst), len(dst), rank, off, datatype.Op(op))
	return wrap.Rank("GetAccumulate on", rank, err)
}

// FetchOp combines v into one element of a rank's window, and returns what that held before.
func (w *Window[T]) FetchOp(ctx context.Context, v T, rank, off int, op mpi.Op) (T, error) {
	var old T
	if op == mpi.Sum && raw.Size[T]() == 8 {
		if bits, ok := w.inner().FetchAdd(ctx, raw.Cast[uint64](v), rank, off); ok {
			return raw.Cast[T](bits), nil
		}
	}
	err := w.inner().FetchOp(ctx, raw.BytesOf(&v), raw.BytesOf(&old), rank, off, datatype.Op(op))
	return old, wrap.Rank("FetchOp on", rank, err)
}

// CompareSwap stores new in one element of a rank's window if that has the same bits as old.
// It returns what the element held before. T must have 1, 2, 4 or 8 bytes.
func (w *Window[T]) CompareSwap(ctx context.Context, old, new T, rank, off int) (T, error) {
	var found T
	err := w.inner().CompareSwap(ctx, raw.BytesOf(&old), raw.BytesOf(&new), raw.BytesOf(&found), rank, off)
	return found, wrap.Rank("CompareSwap on", rank, err)
}

// Gather is the opposite of Scatter: on return dst[i] holds element offs[i] of a rank's window.
// It reads each element of 1, 2, 4 or 8 bytes atomically.
func (w *Window[T]) Gather(ctx context.Context, dst []T, rank int, offs []int) error {
	return wrap.Rank("Gather from", rank, w.inner().Gather(ctx, raw.Bytes(dst), len(dst), rank, offs))
}
