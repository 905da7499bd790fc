package window

import (
	"cmp"
	"context"
	"time"

	"github.com/gorun-hpc/mpi/internal/pml"
	"github.com/gorun-hpc/mpi/internal/progress"
	"github.com/gorun-hpc/mpi/internal/shm"
)

// Close fences and frees the window.
func (w *Window) Close(ctx context.Context) ([]Drop, error) {
	if err := w.lockOpen(); err != nil {
		return nil, err
	}
	defer w.rank.Unlock()
	return w.close(ctx)
}

func (w *Window) close(ctx context.Context) ([]Drop, error) {
	w.refuseMore()
	w.awaitCalls(ctx)
	broken := w.comm.Broken() != nil
	drops, err := w.fence(ctx, "closing a window")
	if broken || pml.Relayed(err) {
		// Closing has to work after a failed collective, which has had its own report.
		err = nil
	}
	released := w.release()
	waitErr := w.rank.Await(ctx, released, lettingGo)
	w.giveBack(released)
	return drops, cmp.Or(err, waitErr)
}

const (
	lettingGo progress.Label = "its DPU worker to let go of a window"
	// releaseGrace is how long a call that has failed still waits for that.
	releaseGrace = time.Second
)

// giveBack puts a borrowed slice out of reach, because the caller may reuse it at once, even after an error.
func (w *Window) giveBack(released *progress.Counter) {
	if released.Done() || w.segment != nil || len(w.local) == 0 {
		return
	}
	grace, cancel := context.WithTimeout(context.Background(), releaseGrace)
	defer cancel()
	if w.rank.Await(grace, released, lettingGo) != nil {
		w.region.Close()
	}
}

// awaitCalls lets other goroutines' operations end, so that the last fence covers them. If ctx ends, that fence fails.
func (w *Window) awaitCalls(ctx context.Context) {
	for i := range w.members {
		for t := w.members[i].target; t != nil && t.calls > 0; {
			if w.rank.Wait(ctx, &t.finished, t) != nil {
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

// release frees the window. The counter is done once the worker has let go, and the memory has gone.
func (w *Window) release() *progress.Counter {
	w.closeTargets()
	if w.comm != nil {
		w.comm.Free()
	}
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
	return released
}

func (w *Window) closeTargets() {
	w.refuseMore()
	w.state = closed
	w.site.Close()
	for i := range w.members {
		if t := w.members[i].target; t != nil {
			t.close()
		}
	}
}

// Discard implements core.Resource. Repeats do nothing.
func (w *Window) Discard() {
	w.closeTargets()
	if w.region != nil {
		w.region.Close()
	}
	if w.segment != nil {
		w.segment.CloseFile()
		shm.Retire(w.segment.Bytes)
		w.segment = nil
	}
}
