package osc

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// A Window is an array of T on each rank of a communicator, open to all of them.
// Its methods are safe from any goroutine.
type Window[T any] struct {
	w *window.Window
}

// Allocate returns a window with n zeroed elements on this rank; n may differ by rank,
// or be 0. It is collective, and if it fails on any rank it fails on all. Only a cancellation
// or a death can leave some ranks with a window; its calls then fail where they would wait for the others.
// Ranks on one host map each other's memory, so this is the faster kind of window.
func Allocate[T any](ctx context.Context, c *mpi.Comm, n int, opts ...Option) (*Window[T], error) {
	w, err := open[T](ctx, c, window.Options{Len: n}, opts)
	return w, wrap.Op("Allocate", err)
}

// Create returns a window over buf, which the caller keeps. It is collective, like Allocate.
// buf may be a device's memory, and then serves puts, gets and appends, but no atomic operations.
// Once it has failed, or Close has returned, nothing touches buf, unless the error is [mpi.ErrMemoryInUse].
func Create[T any](ctx context.Context, c *mpi.Comm, buf []T, opts ...Option) (*Window[T], error) {
	w, err := open[T](ctx, c, window.Options{Len: len(buf), Borrow: true, Memory: raw.Bytes(buf)}, opts)
	return w, wrap.Op("Create", err)
}

func open[T any](ctx context.Context, c *mpi.Comm, o window.Options, opts []Option) (*Window[T], error) {
	if c.Size() == 0 {
		return nil, errNilComm
	}
	w, err := window.Open(ctx, (*rank.Comm)(c), configure[T](o, opts).window)
	if err != nil {
		return nil, err
	}
	return &Window[T]{w}, nil
}

// inner returns nil for a window that was never opened; the methods of a nil *window.Window fail.
func (w *Window[T]) inner() *window.Window {
	if w == nil {
		return nil
	}
	return w.w
}

// Local returns this rank's part of the window. Other ranks' updates are visible in it after a fence, a lock, a
// notification, or their flush followed by a message. The slice never faults: after Close, that of an allocated window
// reads as zeros.
func (w *Window[T]) Local() []T {
	if w.inner() == nil {
		return nil
	}
	return raw.Slice[T](w.w.Local())
}

// View returns a rank's part of the window for plain loads and stores, under the same rules as Local. It needs an
// allocated window, a rank on this host, and the transport sm; otherwise the error is ErrNotMapped.
func (w *Window[T]) View(rank int) ([]T, error) {
	b, err := w.inner().View(rank)
	if err != nil || b == nil {
		return nil, wrap.Rank("View of", rank, err)
	}
	return raw.Slice[T](b), nil
}

// Len returns the number of elements that a rank has in the window, or 0 if there is no such rank.
func (w *Window[T]) Len(rank int) int { return w.inner().Len(rank) }

// Put copies src to a rank's window, from the offset off on.
func (w *Window[T]) Put(ctx context.Context, src []T, rank, off int) error {
	return wrap.Rank("Put to", rank, w.inner().Put(ctx, raw.Bytes(src), len(src), rank, off))
}

// Get fills dst from a rank's window, from the offset off on.
func (w *Window[T]) Get(ctx context.Context, dst []T, rank, off int) error {
	return wrap.Rank("Get from", rank, w.inner().Get(ctx, raw.Bytes(dst), len(dst), rank, off))
}

// Flush returns once all that this rank has issued to a rank has been applied.
// If appends were dropped since the previous flush, the error is a *FullError, and if a procedure has panicked it is
// ErrPanicked.
func (w *Window[T]) Flush(ctx context.Context, rank int) error {
	if w.inner().FlushMapped(rank) {
		return nil
	}
	return wrap.Rank("Flush to", rank, fullErrors(w.inner().Flush(ctx, rank)))
}

// FlushAll is Flush for every rank. Several errors are joined, as by errors.Join.
func (w *Window[T]) FlushAll(ctx context.Context) error {
	return wrap.Op("FlushAll", fullErrors(w.inner().FlushAll(ctx)))
}

// Fence is FlushAll and then a barrier, which it completes even after a *FullError or ErrPanicked. It is collective.
func (w *Window[T]) Fence(ctx context.Context) error {
	return wrap.Op("Fence", fullErrors(w.inner().Fence(ctx)))
}

// Close is a last Fence, after which the window is gone whatever the error. It is collective.
// It releases the locks that this rank still holds. Nil means that all operations from and to this rank have been applied.
func (w *Window[T]) Close(ctx context.Context) error {
	return wrap.Op("Close", fullErrors(w.inner().Close(ctx)))
}

// fullErrors turns a flush's result into one error.
func fullErrors(drops []window.Drop, err error) error {
	if len(drops) == 0 {
		return err
	}
	errs := []error{err}
	for _, d := range drops {
		if d.Panic != nil {
			errs = append(errs, fmt.Errorf("on rank %d: %w", d.Rank, d.Panic))
		} else {
			errs = append(errs, &FullError{d.Rank, d.Stored, d.Dropped})
		}
	}
	if err == nil && len(drops) == 1 {
		return errs[1]
	}
	return errors.Join(errs...)
}
