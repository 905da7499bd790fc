package osc

import (
	"context"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Append stores src, whole, at the tail of a rank's window, and advances the tail. The DPU worker does that, or
// this rank if that costs less.
//
// One origin's appends keep their order. One that does not fit is dropped, and so is all
// that this rank appends there until its next flush, which returns a *FullError.
func (w *Window[T]) Append(ctx context.Context, src []T, rank int) error {
	return wrap.Rank("Append to", rank, w.inner().Append(ctx, raw.Bytes(src), rank))
}

// Scatter combines src[i] into element offs[i] of a rank's window, in order. If the DPU worker does that,
// Scatter first waits for this rank's unflushed calls of Accumulate to that rank, and later updates wait for it.
func (w *Window[T]) Scatter(ctx context.Context, src []T, rank int, offs []int, op mpi.Op) error {
	return wrap.Rank("Scatter to", rank, w.inner().Scatter(ctx, raw.Bytes(src), len(src), rank, offs, datatype.Op(op)))
}

// Appended returns this rank's window up to its tail. It holds whole records only.
func (w *Window[T]) Appended() []T {
	if w.inner() == nil {
		return nil
	}
	return raw.Slice[T](w.w.Appended())
}

// WaitAppended sleeps until len(w.Appended()) is at least n. An n beyond the window's size is ErrRange.
func (w *Window[T]) WaitAppended(ctx context.Context, n int) error {
	return wrap.Op("WaitAppended", w.inner().WaitAppended(ctx, n))
}

// ResetAppended moves this rank's tail back to 0. Call it between two fences.
func (w *Window[T]) ResetAppended(ctx context.Context) error {
	return wrap.Op("ResetAppended", w.inner().ResetAppended(ctx))
}
