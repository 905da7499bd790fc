package window

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
)

// Scatter has a rank's worker combine the n elements of src into the elements with the given offsets.
func (w *Window) Scatter(ctx context.Context, src []byte, n, rank int, offs []int, op datatype.Op) error {
	m, err := w.updateSpan(rank, 0, 0, op)
	if m == nil {
		return err
	}
	if err := m.checkOffsets(offs, n); err != nil {
		return err
	}
	if err := progress.Err(ctx); err != nil {
		return err
	}
	if w.nic != nil {
		return w.updateByNIC(ctx, w.typ.Update(op), src, nil, n, rank, 0, offs)
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.stream(rank)
	if err != nil {
		return err
	}
	defer t.leave()
	if t.updatesUnderWay() {
		if err := t.awaitUpdates(ctx); err != nil {
			return err
		}
	}
	err = t.stream.Scatter(ctx, w.typ.Update(op), src, offs)
	// The scatter counts as issued only now, because a flush during the call would have covered only part of it.
	t.issuedScatter()
	return err
}

func (m *member) checkOffsets(offs []int, n int) error {
	if n != len(offs) {
		return fmt.Errorf("%d values for %d offsets", n, len(offs))
	}
	rest, size := offs, uint(m.Len)
	for len(rest) >= 4 && uint(rest[0]) < size && uint(rest[1]) < size && uint(rest[2]) < size && uint(rest[3]) < size {
		rest = rest[4:]
	}
	for _, off := range rest {
		if uint(off) >= size {
			return m.rangeError(off, 1)
		}
	}
	return nil
}
