package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// A Request is a put, get, gather or call in progress. The zero Request has finished.
type Request struct {
	w        *Window
	transfer *transfer
	// number equals transfer.number until the request has been waited for, after which the transfer is reused.
	number uint64
}

var errWaitedTwice = errors.New("the request has been waited for already")

// A transfer is the completion of a Request's operation.
type transfer struct {
	t *target
	// number counts the window's transfers from 1.
	number uint64
	// older and newer link the target's pending transfers.
	older, newer     *transfer
	pending, awaited bool
	err              error
	// parts counts the operations that have yet to complete.
	parts int
	// span has them, on a resident part.
	span client.Span
	// stop is nil unless a goroutine or a device does the work, in which case only that ends the transfer.
	stop context.CancelFunc
}

// StartPut starts copying src, which holds n elements, to a rank's part.
func (w *Window) StartPut(src []byte, n, rank, off int) (Request, error) {
	if w.at(rank).quick(off, n) != nil {
		return Request{}, w.started(rank, w.Put(context.Background(), src, n, rank, off))
	}
	return w.startMove(putting, src, n, rank, off)
}

// StartGet starts filling dst, which holds n elements, from a rank's part.
func (w *Window) StartGet(dst []byte, n, rank, off int) (Request, error) {
	if w.at(rank).quick(off, n) != nil {
		return Request{}, w.started(rank, w.Get(context.Background(), dst, n, rank, off))
	}
	return w.startMove(getting, dst, n, rank, off)
}

func (w *Window) startMove(d direction, buf []byte, n, rank, off int) (Request, error) {
	if m, err := w.span(rank, off, n); m == nil {
		return Request{}, err
	}
	if onDevice(buf) {
		r, err := w.startMoveDevice(context.Background(), d, buf, rank, off*w.typ.Size, false)
		return r, w.started(rank, err)
	}
	if w.resident {
		return w.startMoveResident(d, buf, rank, off*w.typ.Size)
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reach(context.Background(), rank)
	if err != nil || n == 0 {
		return Request{}, err
	}
	x := t.beginTransfer()
	t.start(d, buf, off*w.typ.Size, x)
	return x.request()
}

func (t *target) beginTransfer() *transfer {
	w := t.w
	w.lastTransfer++
	x := w.transfers.Get()
	*x = transfer{t: t, number: w.lastTransfer, older: t.newest, pending: true, parts: 1}
	if t.newest != nil {
		t.newest.newer = x
	} else {
		t.oldest = x
	}
	t.newest = x
	t.calls++
	return x
}

// request returns the transfer's Request or, if it has finished already, its result.
func (x *transfer) request() (Request, error) {
	if !x.pending {
		return Request{}, x.free()
	}
	x.t.touch()
	x.t.w.rank.Engine.PushSoon()
	return Request{x.t.w, x, x.number}, nil
}

// Complete implements btl.Completion.
func (x *transfer) Complete(err error) {
	if err != nil && !errors.Is(err, wire.ErrPanicked) {
		x.t.recordFailure(err) // the caller may flush instead of waiting
	}
	x.err = cmp.Or(x.err, err)
	if x.parts--; x.parts == 0 {
		x.end(x.err)
	}
}

// withdraw cancels what it can, and reports whether that leaves the caller to end the transfer.
func (x *transfer) withdraw() bool {
	if x.stop != nil {
		x.stop()
		return false
	}
	if x.t.deferred.DeleteFunc(func(g deferredGather) bool { return g.x == x }) > 0 {
		return true
	}
	withdrawn := x.t.cancel(x, x.span)
	x.parts -= withdrawn
	return withdrawn > 0 && x.parts <= 0
}

func (x *transfer) end(err error) {
	t := x.t
	if x.older != nil {
		x.older.newer = x.newer
	} else {
		t.oldest = x.newer
	}
	if x.newer != nil {
		x.newer.older = x.older
	} else {
		t.newest = x.older
	}
	x.older, x.newer, x.pending, x.err = nil, nil, false, err
	t.calls--
	t.finished.Broadcast()
}

func (x *transfer) free() error {
	t, err := x.t, x.err
	*x = transfer{}
	t.w.transfers.Put(x)
	if t.w.state == closed {
		t.close()
	}
	return err
}

// pending reports whether a transfer whose number is at most last has yet to end.
func (t *target) pending(last uint64) bool { return t.oldest != nil && t.oldest.number <= last }

// awaitTransfers waits for the transfers whose numbers are at most last.
func (t *target) awaitTransfers(ctx context.Context, last uint64) error {
	for t.pending(last) {
		if err := t.w.rank.Engine.Wait(ctx, &t.finished, t); err != nil {
			return err
		}
	}
	return nil
}

// Wait returns the operation's result. If ctx ends it withdraws the operation if it can, and otherwise goes on waiting.
// all is for progress.Engine.WaitAmong.
func (r Request) Wait(ctx context.Context, all func() fmt.Stringer) error {
	if r.w == nil {
		return nil
	}
	r.w.rank.Engine.Lock()
	defer r.w.rank.Engine.Unlock()
	x := r.transfer
	if x.number != r.number || x.awaited {
		return errWaitedTwice
	}
	x.awaited = true
	var interrupted error
	for x.pending {
		err := r.w.rank.Engine.WaitAmong(ctx, &x.t.finished, x.t, all)
		switch {
		case err == nil || !x.pending:
		case x.withdraw():
			x.end(err)
		case errors.Is(err, btl.ErrClosed): // the rank is closing, which ends the operation too
			return err
		default:
			ctx, interrupted = context.Background(), err
		}
	}
	if x.stop != nil && errors.Is(x.err, context.Canceled) { // it was stopped by this call, or else by Close
		x.err = cmp.Or(interrupted, btl.ErrClosed)
	}
	return x.free()
}

// Pending describes the request's target if it has yet to finish, and belongs to the same rank as other, whose lock is held.
// Otherwise it returns nil.
func (r Request) Pending(other Request) fmt.Stringer {
	if r.w == nil || r.w.rank != other.w.rank || r.transfer.number != r.number || !r.transfer.pending {
		return nil
	}
	return r.transfer.t
}

// Done reports, after one round of progress, whether Wait would return at once.
func (r Request) Done() bool {
	if r.w == nil {
		return true
	}
	r.w.rank.Engine.Lock()
	defer r.w.rank.Engine.Unlock()
	r.w.rank.Engine.Poll()
	return r.transfer.number != r.number || !r.transfer.pending
}
