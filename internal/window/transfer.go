package window

import "context"

// Put copies src, which holds n elements, to a rank's part.
func (w *Window) Put(ctx context.Context, src []byte, n, rank, off int) error {
	m, err := w.span(rank, off, n)
	if m == nil {
		return err
	}
	if mapped := m.mapped.Load(); mapped != nil && ctx.Err() == nil {
		copy((*mapped)[off*w.typ.Size:], src)
		return nil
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
	m, err := w.span(rank, off, n)
	if m == nil {
		return err
	}
	if mapped := m.mapped.Load(); mapped != nil && ctx.Err() == nil {
		if copy(dst, (*mapped)[off*w.typ.Size:]); m.stillMapped() {
			return nil
		}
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
