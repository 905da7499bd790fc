package window

import (
	"context"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// One call has at most maxUnderWay operations under way. If the link may have to copy them, the limit is
// maxCopiedUnderWay.
const (
	maxUnderWay       = 1024
	maxCopiedUnderWay = 16
)

// inBatches performs count operations, waiting after each batch of them.
func (t *target) inBatches(ctx context.Context, count, batch int, start func(c *call, i int)) error {
	c := t.begin()
	defer c.end()
	for i := range count {
		start(c, i)
		if (i+1)%batch == 0 || i+1 == count {
			if err := c.wait(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Gather fills dst, which holds n elements, from the elements of a rank's part with the given offsets.
func (w *Window) Gather(ctx context.Context, dst []byte, n, rank int, offs []int) error {
	if done, err := w.gatherMapped(ctx, dst, n, rank, offs); done {
		return err
	}
	if w.resident {
		return w.gatherResident(ctx, dst, rank, offs)
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachInOrder(ctx, rank)
	if err != nil {
		return err
	}
	return t.gather(ctx, dst, offs)
}

// gatherMapped checks a gather, and does it if that needs no lock. It reports whether nothing is left to do.
func (w *Window) gatherMapped(ctx context.Context, dst []byte, n, rank int, offs []int) (done bool, err error) {
	m, err := w.member(rank)
	if m == nil {
		return true, err
	}
	if m.Kind != btl.HostMemory {
		return true, m.kindError()
	}
	if err := NeedHost(dst, raw.Bytes(offs)); err != nil {
		return true, err
	}
	if err := m.checkOffsets(offs, n); err != nil {
		return true, err
	}
	mapped := m.updatable()
	if mapped == nil || progress.Err(ctx) != nil {
		return false, nil
	}
	w.typ.Update(datatype.NoOp).Gather(*mapped, dst, raw.Bytes(offs), w.typ.Size)
	return m.stillMapped(mapped), nil
}

// gather is Gather once the calls that it must not overtake are done.
func (t *target) gather(ctx context.Context, dst []byte, offs []int) error {
	u := t.w.typ.Update(datatype.NoOp)
	switch {
	case len(offs) == 0:
		return nil
	case t.remote.Mapped != nil:
		t.remote.Gets.Add(1, len(dst))
		u.Gather(t.remote.Mapped, dst, raw.Bytes(offs), u.Size)
		return nil
	case u.Whole():
		each := t.perGather()
		return t.inBatches(ctx, (len(offs)+each-1)/each, maxCopiedUnderWay, func(c *call, message int) {
			t.requestElements(dst[message*each*u.Size:], offs[message*each:min((message+1)*each, len(offs))], c.next())
		})
	}
	// Elements this large are read by gets. A get could overtake earlier updates, so those have to be applied first.
	t.calls++
	defer t.leave()
	if err := t.awaitUpdates(ctx); err != nil {
		return err
	}
	return t.inBatches(ctx, len(offs), maxUnderWay, func(c *call, i int) { t.remote.Get(dst[i*u.Size:][:u.Size], offs[i]*u.Size, c.next()) })
}

// perGather returns how many elements one message can ask for.
func (t *target) perGather() int {
	return rma.MaxUpdate(t.remote) / max(t.w.typ.Size, datatype.OffsetSize)
}

// requestElements has the owner read at most perGather elements into the start of dst.
func (t *target) requestElements(dst []byte, offs []int, done btl.Completion) {
	u := t.w.typ.Update(datatype.NoOp)
	t.w.rank.Updates.Gather(t.remote, u, dst[:len(offs)*u.Size], offs, done)
	t.remote.Gets.Add(1, len(offs)*u.Size)
}
