package window

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/progress"
	"github.com/gorun-hpc/mpi/internal/raw"
)

// Put copies src, which holds n elements, to a rank's part.
func (w *Window) Put(ctx context.Context, src []byte, n, rank, off int) error {
	if part := w.at(rank).quick(off, n); part != nil && (progress.Endless(ctx) || progress.Err(ctx) == nil) {
		raw.Copy((*part)[off*w.typ.Size:], src)
		return nil
	}
	return w.put(ctx, src, n, rank, off)
}

func (w *Window) put(ctx context.Context, src []byte, n, rank, off int) error {
	if m, err := w.span(rank, off, n); m == nil {
		return err
	}
	w.rank.Lock()
	defer w.rank.Unlock()
	t, err := w.reach(ctx, rank)
	if err != nil || n == 0 {
		return err
	}
	c := t.begin()
	t.remote.Put(src, off*w.typ.Size, c.next())
	t.issued(&t.puts)
	return c.finish(ctx)
}

// issued notes an operation that a flush has to confirm, and has it sent soon.
func (t *target) issued(e *epoch) {
	if t.remote.Mapped == nil {
		e.issued++
		t.touch()
		t.w.rank.PushSoon()
	}
}

// Get fills dst, which holds n elements, from a rank's part.
func (w *Window) Get(ctx context.Context, dst []byte, n, rank, off int) error {
	m := w.at(rank)
	if part := m.quick(off, n); part != nil && (progress.Endless(ctx) || progress.Err(ctx) == nil) {
		if raw.Copy(dst, (*part)[off*w.typ.Size:][:len(dst)]); m.stillMapped() {
			return nil
		}
	}
	return w.get(ctx, dst, n, rank, off)
}

func (w *Window) get(ctx context.Context, dst []byte, n, rank, off int) error {
	if m, err := w.span(rank, off, n); m == nil {
		return err
	}
	w.rank.Lock()
	defer w.rank.Unlock()
	t, err := w.reach(ctx, rank)
	if err != nil || n == 0 {
		return err
	}
	c := t.begin()
	t.remote.Get(dst, off*w.typ.Size, c.next())
	return c.finish(ctx)
}
