package window

import (
	"context"
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Put copies src, which holds n elements, to a rank's part. Its fast path, like Get's, does not ask whose memory the buffer
// is: that call would make every program save its arguments on the stack.
func (w *Window) Put(ctx context.Context, src []byte, n, rank, off int) error {
	if part := w.at(rank).quick(off, n); part != nil && !device.Any() && (progress.Endless(ctx) || progress.Err(ctx) == nil) {
		if dst := (*part)[off*w.typ.Size:]; raw.IsWords(len(src)) {
			raw.CopyWords(dst, src)
		} else {
			raw.Copy(dst, src)
		}
		runtime.KeepAlive(part)
		return nil
	}
	return w.move(ctx, putting, src, n, rank, off)
}

// Get fills dst, which holds n elements, from a rank's part.
func (w *Window) Get(ctx context.Context, dst []byte, n, rank, off int) error {
	m := w.at(rank)
	if part := m.quick(off, n); part != nil && !device.Any() && (progress.Endless(ctx) || progress.Err(ctx) == nil) {
		raw.Copy(dst, (*part)[off*w.typ.Size:][:len(dst)])
		if m.stillMapped(part) {
			return nil
		}
	}
	return w.move(ctx, getting, dst, n, rank, off)
}

// A direction tells a put from a get.
type direction bool

const (
	putting direction = true
	getting direction = false
)

// move is Put or Get through the transport.
func (w *Window) move(ctx context.Context, d direction, buf []byte, n, rank, off int) error {
	if m, err := w.span(rank, off, n); m == nil {
		return err
	}
	if onDevice(buf) {
		return w.moveDevice(ctx, d, buf, rank, off*w.typ.Size)
	}
	if w.resident {
		return w.moveResident(ctx, d, buf, rank, wire.Range(off*w.typ.Size, len(buf)))
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reach(ctx, rank)
	if err != nil || n == 0 {
		return err
	}
	c := t.begin()
	t.start(d, buf, off*w.typ.Size, c.next())
	return c.finish(ctx)
}

// start starts a put or a get at a byte offset.
func (t *target) start(d direction, buf []byte, at int, done btl.Completion) {
	if d == getting {
		t.remote.Get(buf, at, done)
		return
	}
	t.remote.Put(buf, at, done)
	t.issued(&t.puts)
}

// issued notes an operation that a flush has to confirm, and has it sent soon.
func (t *target) issued(e *opCount) {
	if t.remote.Mapped == nil {
		e.issued++
		t.touch()
		t.w.rank.Engine.PushSoon()
	}
}
