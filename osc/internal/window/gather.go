package window

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/rma"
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
	m, err := w.member(rank)
	if m == nil {
		return err
	}
	if err := m.checkOffsets(offs, n); err != nil {
		return err
	}
	u := w.typ.Update(datatype.NoOp)
	if mapped := m.updatable(); mapped != nil && progress.Err(ctx) == nil {
		u.Gather(*mapped, dst, offs)
		if m.stillMapped(mapped) {
			return nil
		}
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachInOrder(ctx, rank)
	switch {
	case err != nil || n == 0:
		return err
	case t.remote.Mapped != nil:
		t.remote.Gets.Add(1, len(dst))
		u.Gather(t.remote.Mapped, dst, offs)
		return nil
	case u.Whole():
		return t.gather(ctx, dst, func(i int) int { return offs[i] * u.Size })
	}
	// Elements this large are read by gets. A get could overtake earlier updates, so those have to be applied first.
	t.calls++
	defer t.leave()
	if err := t.awaitUpdates(ctx); err != nil {
		return err
	}
	return t.inBatches(ctx, n, maxUnderWay, func(c *call, i int) { t.remote.Get(dst[i*u.Size:][:u.Size], offs[i]*u.Size, c.next()) })
}

// gather has the owner read dst's i-th element from the byte offset at(i).
func (t *target) gather(ctx context.Context, dst []byte, at func(i int) int) error {
	u := t.w.typ.Update(datatype.NoOp)
	count, each := len(dst)/u.Size, rma.MaxUpdate(t.remote)/max(u.Size, datatype.OffsetSize)
	return t.inBatches(ctx, (count+each-1)/each, maxCopiedUnderWay, func(c *call, message int) {
		first := message * each
		part := dst[first*u.Size : min(first+each, count)*u.Size]
		t.w.rank.Updates.Gather(t.remote, u, part, func(i int) int { return at(first + i) }, c.next())
		t.remote.Gets.Add(1, len(part))
	})
}
