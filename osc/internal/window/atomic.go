package window

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Unless the window uses a NIC's atomics, every update is made by a CPU on the owner's host: this process's if the
// part is mapped, and otherwise the owner's. All requests to the owner travel over one link, which keeps one
// origin's updates in order whichever protocol they use.

// updateSpan is span for an update by op.
func (w *Window) updateSpan(rank, off, n int, op datatype.Op) (*member, error) {
	m, err := w.span(rank, off, n)
	switch {
	case m == nil:
	case !op.Defined(w.typ.Kind):
		return nil, w.typ.Check(op)
	case m.Kind != btl.HostMemory:
		return nil, m.kindError()
	}
	return m, err
}

// Accumulate combines src, which holds n elements, into a rank's part.
func (w *Window) Accumulate(ctx context.Context, src []byte, n, rank, off int, op datatype.Op) error {
	m, err := w.updateSpan(rank, off, n, op)
	if m != nil {
		err = NeedHost(src, nil)
	}
	if m == nil || err != nil { // one return more, and the compiler would not inline the defers
		return err
	}
	u, at := w.typ.Update(op), off*w.typ.Size
	if w.resident {
		return w.updateResident(ctx, op, src, nil, rank, wire.Range(at, len(src)))
	}
	if w.nic != nil {
		return w.updateByNIC(ctx, u, src, nil, n, rank, off, nil)
	}
	if mapped := m.updatable(); mapped != nil && progress.Err(ctx) == nil {
		u.Apply((*mapped)[at:][:len(src)], src, nil)
		runtime.KeepAlive(mapped)
		return nil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachInOrder(ctx, rank)
	if err != nil || n == 0 || t.applyMapped(u, at, src, nil) {
		return err
	}
	c := t.begin()
	defer c.end()
	for u = u.Narrow(); len(src) > 0; {
		part := src[:min(len(src), t.perMessage(u))]
		w.rank.Updates.Accumulate(t.remote, u, at, part)
		t.remote.Atomics.Add(1, len(part))
		t.issuedUpdate()
		if err := t.awaitRoom(ctx); err != nil {
			return err
		}
		src, at = src[len(part):], at+len(part)
	}
	return nil
}

// applyMapped updates a mapped part under the lock, and reports whether the part is mapped.
func (t *target) applyMapped(u datatype.Update, at int, src, old []byte) bool {
	if t.remote.Mapped == nil {
		return false
	}
	n := max(len(src), len(old))
	t.remote.Atomics.Add(1, n)
	u.Apply(t.remote.Mapped[at:][:n], src, old)
	return true
}

func (t *target) perMessage(u datatype.Update) int { return rma.MaxUpdate(t.remote) / u.Size * u.Size }

// awaitRoom waits until the transport has taken what is queued for t, which bounds the copies that the link holds.
func (t *target) awaitRoom(ctx context.Context) error {
	for !t.remote.Peer.Idle() {
		if err := t.w.rank.Engine.Wait(ctx, &t.w.rank.Process.Room, t); err != nil {
			return err
		}
	}
	return t.remote.Peer.Err()
}

// FetchAdd adds v to an element of a mapped part that holds 64-bit integers, and reports whether it could.
// It is the commonest FetchOp, as one instruction.
func (w *Window) FetchAdd(ctx context.Context, v uint64, rank, off int) (old uint64, ok bool) {
	m := w.at(rank)
	part := m.quick(off, 1)
	if part == nil || m.ordering.Load() || (w.typ.Kind != datatype.Int64 && w.typ.Kind != datatype.Uint64) || w.nic != nil || progress.Err(ctx) != nil {
		return 0, false
	}
	return raw.Word64((*part)[8*off:]).Add(v) - v, m.stillMapped(part)
}

// FetchOp combines the element v into a rank's part, and stores the previous one in old.
func (w *Window) FetchOp(ctx context.Context, v, old []byte, rank, off int, op datatype.Op) error {
	m, err := w.updateSpan(rank, off, 1, op)
	if m == nil {
		return err
	}
	u, at := w.typ.Update(op), off*w.typ.Size
	if w.resident {
		return w.updateResident(ctx, op, v, old, rank, wire.Range(at, len(old)))
	}
	if w.nic != nil {
		return w.updateByNIC(ctx, u, v, old, 1, rank, off, nil)
	}
	if mapped := m.updatable(); mapped != nil && progress.Err(ctx) == nil {
		u.Apply((*mapped)[at:][:len(v)], v, old)
		if m.stillMapped(mapped) {
			return nil
		}
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachInOrder(ctx, rank)
	if err != nil || t.applyMapped(u, at, v, old) {
		return err
	}
	if a, ok := t.wordAtomic(u, at); ok {
		a.Operand = datatype.Bits(v)
		if op == datatype.NoOp {
			a.Operand = 0
		}
		return t.atomic(ctx, a, at, old)
	}
	c := t.begin()
	defer c.end()
	result := c.bytes[:min(len(old), len(c.bytes))]
	if len(old) > len(result) {
		result = slices.Clone(old)
	}
	t.fetchAccumulate(c, u, at, v, result)
	err = c.wait(ctx)
	if err == nil {
		copy(old, result)
	}
	return t.fetched(err)
}

// fetchAccumulate starts an update whose previous contents go to old.
func (t *target) fetchAccumulate(c *call, u datatype.Update, at int, src, old []byte) {
	for u = u.Narrow(); len(old) > 0; {
		n := min(len(old), t.perMessage(u))
		operands := src[:min(n, len(src))] // NoOp needs none
		t.w.rank.Updates.FetchAccumulate(t.remote, u, at, operands, old[:n], c.next())
		t.remote.Atomics.Add(1, n)
		src, old, at = src[len(operands):], old[n:], at+n
	}
}

// GetAccumulate is Accumulate that stores the previous n elements in old. Under NoOp, src is ignored.
func (w *Window) GetAccumulate(ctx context.Context, src, old []byte, n, rank, off int, op datatype.Op) error {
	m, err := w.updateSpan(rank, off, n, op)
	if op == datatype.NoOp {
		src = nil
	}
	if m != nil {
		err = NeedHost(src, old)
	}
	switch {
	case m == nil || err != nil:
		return err
	case op == datatype.NoOp:
	case len(src) != len(old):
		return fmt.Errorf("%d values for %d results", len(src)/w.typ.Size, n)
	case raw.Overlap(src, old):
		operands := pool.Clone(src)
		defer operands.Free()
		src = operands.Bytes
	}
	u, at := w.typ.Update(op), off*w.typ.Size
	if w.resident {
		return w.updateResident(ctx, op, src, old, rank, wire.Range(at, len(old)))
	}
	if w.nic != nil {
		return w.updateByNIC(ctx, u, src, old, n, rank, off, nil)
	}
	if mapped := m.updatable(); mapped != nil && progress.Err(ctx) == nil {
		u.Apply((*mapped)[at:][:len(old)], src, old)
		if m.stillMapped(mapped) {
			return nil
		}
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachInOrder(ctx, rank)
	if err != nil || t.applyMapped(u, at, src, old) {
		return err
	}
	each := t.perMessage(u.Narrow())
	return t.fetched(t.inBatches(ctx, (len(old)+each-1)/each, maxCopiedUnderWay, func(c *call, i int) {
		t.fetchAccumulate(c, u, at+i*each, src[min(i*each, len(src)):], old[i*each:min((i+1)*each, len(old))])
	}))
}

// wordAtomic returns the transport's operation for an update, if it has one.
func (t *target) wordAtomic(u datatype.Update, at int) (btl.Atomic, bool) {
	a := btl.Atomic{Width: uint8(u.Size)}
	if u.Size != 4 && u.Size != 8 || !t.aligned(at, u.Size) {
		return a, false
	}
	if u.Op == datatype.Replace || u.Op == datatype.NoOp || u.Size == u.Kind.Size() && u.Kind.Integer() {
		a.Op = wordOps[u.Op]
	}
	return a, a.Op != 0 && (u.Kind.Signed() || u.Op != datatype.Min && u.Op != datatype.Max)
}

var wordOps = [...]btl.AtomicOp{
	datatype.Sum: btl.AtomicAdd, datatype.Min: btl.AtomicMin, datatype.Max: btl.AtomicMax,
	datatype.And: btl.AtomicAnd, datatype.Or: btl.AtomicOr, datatype.Xor: btl.AtomicXor,
	datatype.Replace: btl.AtomicSwap, datatype.NoOp: btl.AtomicOr,
}

func (t *target) aligned(at, size int) bool { return (t.remote.Base+uint64(at))%uint64(size) == 0 }

// atomic has the owner's CPU perform a word-sized atomic on a part that is not mapped.
func (t *target) atomic(ctx context.Context, a btl.Atomic, at int, old []byte) error {
	c := t.begin()
	defer c.end()
	t.remote.Atomic(a, at, &c.word, c.next())
	if err := t.w.rank.Engine.Await(ctx, &c.Counter, t); err != nil {
		c.Add(-t.remote.Cancel(&c.Counter))
		return t.fetched(err)
	}
	err := c.TakeErr()
	if err == nil {
		datatype.PutBits(old, c.word)
	}
	return err
}

func (w *Window) notWord() error {
	return fmt.Errorf("%s is not an aligned word of 1, 2, 4 or 8 bytes", w.typ.Name)
}

// CompareSwap stores the element next in a rank's part if it holds expected, and stores what it held in found.
func (w *Window) CompareSwap(ctx context.Context, expected, next, found []byte, rank, off int) error {
	m, err := w.span(rank, off, 1)
	if m == nil {
		return err
	}
	if m.Kind != btl.HostMemory {
		return m.kindError()
	}
	size, at := w.typ.Size, off*w.typ.Size
	if w.resident {
		return w.compareSwapResident(ctx, expected, next, found, rank, at)
	}
	if w.nic != nil {
		return w.compareSwapByNIC(ctx, expected, next, found, rank, at)
	}
	if mapped := m.updatable(); mapped != nil && datatype.Word((*mapped)[at:], size) && progress.Err(ctx) == nil {
		datatype.PutBits(found, datatype.CompareSwap((*mapped)[at:], size, datatype.Bits(expected), datatype.Bits(next)))
		if m.stillMapped(mapped) {
			return nil
		}
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachInOrder(ctx, rank)
	switch {
	case err != nil:
		return err
	case !datatype.WordSize(size) || !t.aligned(at, size):
		return w.notWord()
	case size >= 4 && t.remote.Mapped == nil:
		a := btl.Atomic{Op: btl.AtomicCompareSwap, Width: uint8(size), Compare: datatype.Bits(expected), Operand: datatype.Bits(next)}
		return t.atomic(ctx, a, at, found)
	}
	t.remote.Atomics.Add(1, size)
	if t.remote.Mapped != nil {
		datatype.PutBits(found, datatype.CompareSwap(t.remote.Mapped[at:], size, datatype.Bits(expected), datatype.Bits(next)))
		return nil
	}
	c := t.begin()
	defer c.end()
	w.rank.Updates.CompareSwap(t.remote, at, datatype.Bits(expected), datatype.Bits(next), c.bytes[:size], c.next())
	err = c.wait(ctx)
	if err == nil {
		copy(found, c.bytes[:])
	}
	return t.fetched(err)
}
