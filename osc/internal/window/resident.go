package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A resident window's parts lie in the workers, so a target has no remote. Every operation goes through its stream,
// which keeps them all in order. The methods here take arguments that have been checked.

var errResidentAppend = errors.New("a resident window has no tail, because its owner could not read the appends in place: use a queue or a procedure")

// residentTarget takes the lock and returns a target as stream does, unless it fails.
func (w *Window) residentTarget(ctx context.Context, rank int) (*target, error) {
	w.engine.Lock()
	t, err := w.stream(rank, Pushed)
	if err == nil {
		if err = cmp.Or(t.streams[Pushed].Err(), progress.Err(ctx)); err == nil {
			return t, nil
		}
		t.leave()
	}
	w.engine.Unlock()
	return nil, err
}

func (t *target) leaveAndUnlock() {
	t.leave()
	t.w.engine.Unlock()
}

// A loan is a caller's buffer in a form that a stream may keep: the buffer itself or, so that small ones can stay on the
// caller's stack, a copy.
type loan struct {
	bytes []byte
	spare *pool.Buffer
}

func lend(b []byte) loan {
	if same, ok := raw.OffStack(b); ok || len(b) == 0 {
		return loan{bytes: same}
	}
	return copyOf(b)
}

func copyOf(b []byte) loan {
	spare := pool.Clone(b)
	return loan{spare.Bytes, spare}
}

func (l loan) end() {
	if l.spare != nil {
		l.spare.Free()
	}
}

// access waits for the requests that build makes of in and out.
func (t *target) access(ctx context.Context, in, out []byte, build func(a client.Access, in, out []byte) client.Access) error {
	c := t.begin()
	defer c.end()
	a, err := t.streams[Pushed].Access(&c.Counter)
	if err != nil {
		return err
	}
	var operands loan
	if raw.Overlap(in, out) {
		operands = copyOf(in)
	} else {
		operands = lend(in)
	}
	defer operands.end()
	results := lend(out)
	defer results.end()
	a = build(a, operands.bytes, results.bytes)
	c.span = a.Start()
	c.Add(c.span.Len())
	err = c.wait(ctx)
	if results.spare != nil {
		copy(out, results.bytes)
	}
	return err
}

// startAccess is access for a caller that does not wait.
func (w *Window) startAccess(rank int, build func(a client.Access) client.Access) (Request, error) {
	t, err := w.residentTarget(context.Background(), rank)
	if err != nil {
		return Request{}, err
	}
	defer t.leaveAndUnlock()
	return t.startAccess(build)
}

func (t *target) startAccess(build func(a client.Access) client.Access) (Request, error) {
	x := t.beginTransfer()
	a, err := t.streams[Pushed].Access(x)
	if err == nil {
		a = build(a)
	}
	x.span = a.StartIssued()
	if x.parts = x.span.Len(); x.parts == 0 {
		x.end(err)
	}
	return x.request()
}

// updateResident is every put, get and update of blocks. See client.Access.Update.
func (w *Window) updateResident(ctx context.Context, op datatype.Op, src, old []byte, rank int, at wire.Blocks) error {
	t, err := w.residentTarget(ctx, rank)
	if err != nil {
		return err
	}
	defer t.leaveAndUnlock()
	u := w.typ.Update(op)
	switch s := t.streams[Pushed]; {
	case at.Bytes() == 0 || op == datatype.NoOp && len(old) == 0:
		return nil
	case len(old) == 0 && at.Count == 1 && s.Fits(len(src)):
		return s.Post(ctx, u, at.Offset, src)
	}
	if op == datatype.NoOp {
		src = nil
	}
	return t.access(ctx, src, old, func(a client.Access, src, old []byte) client.Access {
		a.Update(u, at, src, old)
		return a
	})
}

// split returns a put's or a get's buffer as the arguments of an update.
func (d direction) split(buf []byte) (op datatype.Op, src, old []byte) {
	if d == putting {
		return datatype.Replace, buf, nil
	}
	return datatype.NoOp, nil, buf
}

func (w *Window) moveResident(ctx context.Context, d direction, buf []byte, rank int, at wire.Blocks) error {
	op, src, old := d.split(buf)
	return w.updateResident(ctx, op, src, old, rank, at)
}

func (w *Window) startMoveResident(d direction, buf []byte, rank, at int) (Request, error) {
	op, src, old := d.split(buf)
	return w.startAccess(rank, func(a client.Access) client.Access {
		a.Update(w.typ.Update(op), wire.Range(at, len(buf)), src, old)
		return a
	})
}

// moveBlocksResident packs the blocks, unless they lie back to back in the buffer already.
func (w *Window) moveBlocksResident(ctx context.Context, d direction, b blocks, rank int) error {
	at := wire.Blocks{Offset: b.at, Len: b.Len, Stride: max(b.Remote, b.Len), Count: b.Count}
	if b.Count <= 1 || b.Local == b.Len {
		return w.moveResident(ctx, d, b.buf[:at.Bytes()], rank, at)
	}
	packed := pool.NewBuffer(at.Bytes())
	defer packed.Free()
	for i := 0; i < b.Count && d == putting; i++ {
		copy(packed.Bytes[i*b.Len:], b.local(i))
	}
	err := w.moveResident(ctx, d, packed.Bytes, rank, at)
	for i := 0; i < b.Count && d == getting && err == nil; i++ {
		copy(b.local(i), packed.Bytes[i*b.Len:])
	}
	return err
}

func (w *Window) compareSwapResident(ctx context.Context, expected, next, found []byte, rank, at int) error {
	t, err := w.residentTarget(ctx, rank)
	if err != nil {
		return err
	}
	defer t.leaveAndUnlock()
	if !datatype.WordSize(len(found)) {
		return w.notWord()
	}
	var room [16]byte
	return t.access(ctx, append(append(room[:0], expected...), next...), found, func(a client.Access, operands, found []byte) client.Access {
		a.CompareSwap(at, operands, found)
		return a
	})
}

func (w *Window) gatherResident(ctx context.Context, dst []byte, rank int, offs []int) error {
	t, err := w.residentTarget(ctx, rank)
	if err != nil {
		return err
	}
	defer t.leaveAndUnlock()
	return t.access(ctx, raw.Bytes(offs), dst, func(a client.Access, indices, dst []byte) client.Access {
		a.Gather(w.typ.Update(datatype.NoOp), dst, indices)
		return a
	})
}

func (w *Window) startGatherResident(dst []byte, rank int, offs []int) (Request, error) {
	return w.startAccess(rank, func(a client.Access) client.Access {
		a.Gather(w.typ.Update(datatype.NoOp), dst, apart(raw.Bytes(offs), dst))
		return a
	})
}

// apart returns in, or a copy if results could overwrite it before it has been sent.
func apart(in, out []byte) []byte {
	if raw.Overlap(in, out) {
		return append([]byte(nil), in...)
	}
	return in
}

// scatterLargeResident scatters elements that packs would cut up, so that a procedure could see half of one.
func (w *Window) scatterLargeResident(ctx context.Context, op datatype.Op, src []byte, rank int, offs []int) error {
	size := w.typ.Size
	for i, off := range offs {
		if err := w.updateResident(ctx, op, src[i*size:][:size], nil, rank, wire.Range(off*size, size)); err != nil {
			return err
		}
	}
	return nil
}

// whyRefused explains a worker's refusal of a lock, which does not say whether the part's owner has closed it or died.
// The answer to a flush does.
func (t *target) whyRefused(ctx context.Context, refusal error) error {
	_, err := t.w.stream(t.rank, Pushed)
	if err == nil {
		defer t.leave()
		err = t.streams[Pushed].Probe(ctx)
	}
	if err != nil && progress.Err(ctx) == nil {
		return fmt.Errorf("the part is gone: %w", err)
	}
	return refusal
}
