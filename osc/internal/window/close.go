package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
	"github.com/gorun-hpc/mpi/pml"
)

const closingCall = "closing a window"

// Close fences and frees the window.
func (w *Window) Close(ctx context.Context) ([]Drop, error) {
	if err := w.lockOpen(); err != nil {
		return nil, err
	}
	defer shm.Collect()
	defer w.rank.Engine.Unlock()
	return w.close(ctx)
}

func (w *Window) close(ctx context.Context) ([]Drop, error) {
	w.refuseMore()
	w.awaitCalls(ctx)
	drops, err := w.lastFence(ctx)
	if err != nil {
		w.announceFailure(closingCall, err)
	}
	return drops, w.release(ctx, err)
}

// lastFence is the fence of Close. It has to work even after a failed Fence has broken the window's collectives, so in
// that case it tries again in the spare group. It does not if this rank's own flush has failed or a rank is dead,
// because a second try would fail too.
func (w *Window) lastFence(ctx context.Context) ([]Drop, error) {
	broken := w.comm.Broken() != nil
	drops, err := w.fence(ctx, w.comm.Group(), closingCall)
	if !broken && !pml.Relayed(err) || errors.Is(err, btl.ErrPeerFailed) {
		return drops, err
	}
	more, err := w.fence(ctx, w.comm.Recovery(), closingCall)
	return append(drops, more...), err
}

// announceFailure tells the other ranks that this one is giving the window up, by failing a call in the spare group. If
// the cause is another rank's failure, that rank has told them already.
func (w *Window) announceFailure(during string, cause error) {
	call := w.comm.Recovery().Begin(context.Background(), coll.Signature{Name: during})
	call.Fail(cause)
	_ = call.End() // the caller reports cause instead
}

// watchForFailure arranges for another rank's announceFailure to end the waits that name no rank, as a rank's death
// does. It posts a receive in the spare group that no message matches, so only the group's failure completes it.
func (w *Window) watchForFailure() {
	r := w.comm.Recovery().Context.Receive(w.rank.Process.Self, pml.Pattern{Source: int32(w.comm.Rank()), Tag: math.MaxUint64}, nil)
	r.Notify(progress.CompletionFunc(func(err error) {
		r.Free()
		if w.state == open && pml.Relayed(err) {
			err = fmt.Errorf("a rank has given the window up: %w", err)
			w.comm.Messages().MemberLost(err)
			if w.log != nil {
				w.log.Interrupt(err)
			}
		}
	}))
}

// awaitCalls waits for other goroutines' operations to end, so that the last fence covers them. If ctx ends it just
// returns, and that fence then fails.
func (w *Window) awaitCalls(ctx context.Context) {
	for _, t := range w.targets {
		for t.calls > 0 {
			if w.rank.Engine.Wait(ctx, &t.finished, t) != nil {
				return
			}
		}
	}
}

// refuseMore makes new operations fail with btl.ErrClosed.
func (w *Window) refuseMore() {
	w.state = max(w.state, closing)
	w.site.Interrupt()
	for _, t := range w.targets {
		t.m.mapped.Store(nil)
		t.m.appending, t.m.sending = nil, nil
	}
}

const workerRelease progress.Label = "its DPU worker to let go of a window"

// release frees the window, and adds its own error to cause. A nil cause says that every rank has finished with the
// memory.
func (w *Window) release(ctx context.Context, cause error) error {
	w.closeTargets()
	w.comm.Free()
	released := new(progress.Counter)
	released.Add(1)
	finish := func(inUse bool) {
		w.lateAppends = inUse
		w.Discard()
		w.rank.Forget(w)
		released.Complete(nil)
	}
	switch {
	case w.part != nil:
		w.part.Close(finish)
	case w.log != nil:
		w.log.Close(finish)
	default:
		finish(false)
	}
	// A resident part's memory has to be free before the application tries again with a smaller window.
	if cause == nil || w.part != nil && errors.As(cause, new(setUpError)) {
		cause = cmp.Or(cause, w.rank.Engine.Await(ctx, released, workerRelease))
	}
	// A device may still be copying for a get that its origin has cancelled.
	if cause != nil || w.region != nil && w.region.Memory.Kind != btl.HostMemory {
		cause = w.takeBack(cause, released)
	}
	if !w.outlastCopies() || w.lateAppends && w.fate.Load() == handedOut {
		return client.WithMemoryInUse(cause)
	}
	return cause
}

func (w *Window) closeTargets() {
	w.refuseMore()
	w.state = closed
	w.site.Close()
	for _, l := range w.logs {
		l.Detach()
	}
	for _, t := range w.targets {
		t.withdrawTransfers()
		t.close()
	}
}

// Discard implements rank.Resource. Repeats do nothing.
func (w *Window) Discard() {
	w.closeTargets()
	w.freeMemory()
}
