package window

import (
	"cmp"
	"context"

	"github.com/gorun-hpc/mpi/internal/datatype"
)

// A deferredGather has to wait for earlier calls, or between its batches. A goroutine takes a target's in turn, and
// later atomic operations wait for them.
type deferredGather struct {
	x    *transfer
	dst  []byte
	offs []int
}

// StartGather starts a Gather.
func (w *Window) StartGather(dst []byte, n, rank int, offs []int) (Request, error) {
	ctx := context.Background()
	if done, err := w.gatherMapped(ctx, dst, n, rank, offs); done {
		return Request{}, err
	}
	if w.resident {
		return w.startGatherResident(dst, rank, offs)
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reach(ctx, rank)
	if err != nil || n == 0 {
		return Request{}, err
	}
	inTurn := !t.scatters.open() && !t.deferring
	if inTurn && t.remote.Mapped != nil {
		return Request{}, t.gather(ctx, dst, offs)
	}
	x := t.beginTransfer()
	t.lastGather = x.number
	if !inTurn || !t.sendGather(x, dst, offs) {
		t.deferGather(deferredGather{x, dst, offs})
	}
	return x.request()
}

// sendGather sends all of a gather's requests if they may be under way at once, and reports whether it has. The link
// keeps them ahead of later ones.
func (t *target) sendGather(x *transfer, dst []byte, offs []int) bool {
	u, each := t.w.typ.Update(datatype.NoOp), t.perGather()
	if t.remote.Mapped != nil || !u.Whole() || len(offs) > each*maxCopiedUnderWay {
		return false
	}
	x.parts = (len(offs) + each - 1) / each
	for first := 0; first < len(offs); first += each {
		t.requestElements(dst[first*u.Size:], offs[first:min(first+each, len(offs))], x)
	}
	return true
}

func (t *target) deferGather(g deferredGather) {
	t.deferred.Push(g)
	t.lastDeferred = g.x.number
	t.m.ordering.Store(true)
	if !t.deferring {
		t.deferring = true
		t.calls++
		go t.runDeferred()
	}
}

func (t *target) runDeferred() {
	engine := t.w.rank.Engine
	engine.Lock()
	defer engine.Unlock()
	for t.deferred.Len() > 0 {
		t.runGather(t.deferred.Pop())
	}
	engine.Push()
	t.deferring = false
	t.updateOrdering()
	t.leave()
}

func (t *target) runGather(g deferredGather) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	g.x.stop = stop
	err := t.awaitScatters(ctx)
	if err = cmp.Or(err, ctx.Err(), t.checkOpen()); err == nil {
		if g.x.stop = nil; t.sendGather(g.x, g.dst, g.offs) {
			return
		}
		g.x.stop = stop
		err = t.gather(ctx, g.dst, g.offs)
	}
	if ctx.Err() == nil {
		t.recordFailure(err)
	}
	g.x.end(err)
}
