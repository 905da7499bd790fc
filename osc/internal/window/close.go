package window

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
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
		w.desert(closingCall, err)
	}
	return drops, w.release(ctx, err)
}

// lastFence has to work after a failed Fence, which has broken the window's collectives. So it
// tries again in the spare group, unless this rank's own part has failed or a rank is dead.
func (w *Window) lastFence(ctx context.Context) ([]Drop, error) {
	broken := w.comm.Broken() != nil
	drops, err := w.fence(ctx, w.comm.Group(), closingCall)
	if !broken && !pml.Relayed(err) || errors.Is(err, btl.ErrPeerFailed) {
		return drops, err
	}
	more, err := w.fence(ctx, w.comm.Recovery(), closingCall)
	return append(drops, more...), err
}

// desert tells the other ranks that this one gives the window up, by failing the spare group.
// If another rank's failure is the cause, that rank has told them.
func (w *Window) desert(during string, cause error) {
	call := w.comm.Recovery().Begin(context.Background(), coll.Signature{Name: during})
	call.Fail(cause)
	_ = call.End() // cause is the error to tell
}

// watchDesertion ends the waits that name no rank once any rank has deserted, as a death does.
// A receive that nothing matches is what hears the spare group fail.
func (w *Window) watchDesertion() {
	r := w.comm.Recovery().Context.Receive(w.rank.Process.Self, pml.Pattern{Source: int32(w.comm.Rank()), Tag: math.MaxUint64}, nil)
	r.Notify(progress.CompletionFunc(func(err error) {
		r.Free()
		if w.state == open && pml.Relayed(err) {
			err = fmt.Errorf("a rank has given the window up: %w", err)
			w.comm.Messages().MemberLost(err)
			w.log.Interrupt(err)
		}
	}))
}

// awaitCalls lets other goroutines' operations end, so that the last fence covers them. If ctx ends, that fence fails.
func (w *Window) awaitCalls(ctx context.Context) {
	for i := range w.members {
		for t := w.members[i].target; t != nil && t.calls > 0; {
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
	for i := range w.members {
		w.members[i].mapped.Store(nil)
		w.members[i].appending = nil
	}
}

const lettingGo progress.Label = "its DPU worker to let go of a window"

// release frees the window, and adds its own error to cause. With a nil cause, every rank has finished with the memory.
func (w *Window) release(ctx context.Context, cause error) error {
	w.closeTargets()
	w.comm.Free()
	released := new(progress.Counter)
	released.Add(1)
	finish := func() {
		w.Discard()
		w.rank.Forget(w)
		released.Complete(nil)
	}
	if w.log == nil {
		finish()
	} else {
		w.log.Close(finish)
	}
	if cause == nil {
		cause = w.rank.Engine.Await(ctx, released, lettingGo)
	}
	if cause == nil {
		return nil
	}
	return w.takeBack(cause, released)
}

func (w *Window) closeTargets() {
	w.refuseMore()
	w.state = closed
	w.site.Close()
	for i := range w.members {
		if t := w.members[i].target; t != nil {
			t.withdrawTransfers()
			t.close()
		}
	}
}

// Discard implements core.Resource. Repeats do nothing.
func (w *Window) Discard() {
	w.closeTargets()
	w.freeMemory()
}
