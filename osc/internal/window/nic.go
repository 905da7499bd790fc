package window

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A nic makes all of a window's updates with one transport's own atomics. That includes updates to this rank and to
// others on its host, because a network card's atomics are not atomic against a CPU's.
type nic struct {
	transport *bml.Transport
	rounds    pool.Pool[round]
}

// roundSize is how many elements are updated at once.
const roundSize = 64

// A round holds what the transport reads and writes, so that the caller's variables can stay on its stack.
type round [roundSize]struct {
	at                    int
	operand, guess, found uint64
	applied               bool
}

// agreeOnNIC sets w.nic on every rank or on none.
func (w *Window) agreeOnNIC(ctx context.Context, parent *rank.Comm) error {
	transport := w.rank.Process.NIC()
	var vote uint64
	if transport != nil && w.covers(transport) {
		vote = 1<<32 | uint64(crc32.ChecksumIEEE([]byte(transport.Name)))
	}
	call := parent.Begin(ctx, coll.Signature{Name: "choosing a window's atomics"})
	votes := []uint64{vote, ^vote}
	coll.Allreduce(call, votes, datatype.Max)
	if err := call.End(); err != nil {
		return err
	}
	if vote != 0 && votes[0] == ^votes[1] {
		w.nic = &nic{transport: transport}
	}
	return nil
}

// covers reports whether the transport's atomics reach every element of this rank's part, and of the next one that has
// any. If that holds on all ranks, they form a ring on one network, so no rank has to connect to all the others.
func (w *Window) covers(transport *bml.Transport) bool {
	if w.typ.Size != 4 && w.typ.Size != 8 {
		return false
	}
	self, size := w.comm.Rank(), len(w.comm.Members())
	next := (self + 1) % size
	for next != self && w.lenOf(next) == 0 {
		next = (next + 1) % size
	}
	return w.coversPart(transport, self) && w.coversPart(transport, next)
}

func (w *Window) coversPart(transport *bml.Transport, rank int) bool {
	d := w.describe(rank)
	if d.Len == 0 {
		return true
	}
	if key, _ := btl.UnpackKey(d.key); key.Base%uint64(w.typ.Size) != 0 || d.Kind != btl.HostMemory {
		return false
	}
	remote, err := w.rank.Process.UnpackAtomics(transport, w.comm.Members()[rank], d.key)
	if err == nil {
		remote.Close()
	}
	return err == nil
}

// reachByNIC is like reach, and also opens the target's key for the NIC's atomics.
func (w *Window) reachByNIC(ctx context.Context, rank int) (t *target, err error) {
	t, err = w.reachInOrder(ctx, rank)
	if err == nil && t.pending(t.lastGather) { // which the owner's CPU serves
		t.calls++
		err = cmp.Or(t.awaitTransfers(ctx, t.lastGather), t.checkOpen())
		t.leave()
	}
	if err == nil && t.atomics == nil && t.m.Len > 0 {
		t.atomics, err = w.rank.Process.UnpackAtomics(w.nic.transport, t.peer, t.m.key)
	}
	return t, err
}

// updateByNIC combines n elements of src into those from off on, or into those at offs, and stores the previous ones in
// old if that is not nil. It takes the lock. It returns only when everything has been applied, which keeps updates in
// order.
func (w *Window) updateByNIC(ctx context.Context, u datatype.Update, src, old []byte, n, rank, off int, offs []int) error {
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachByNIC(ctx, rank)
	if err != nil {
		return err
	}
	c, r := t.begin(), w.nic.rounds.Get()
	defer c.end()
	defer w.nic.rounds.Put(r)
	for first := 0; first < n; {
		count := min(n-first, roundSize)
		if offs != nil {
			count = distinct(offs[first:][:count])
		}
		for i := range count {
			e, index := &r[i], off+first+i
			if offs != nil {
				index = offs[first+i]
			}
			e.at, e.operand, e.guess, e.applied = index*u.Size, 0, 0, false
			if u.Op != datatype.NoOp {
				e.operand = datatype.Bits(src[(first+i)*u.Size:][:u.Size])
			}
		}
		if err := r.apply(ctx, c, u, count); err != nil {
			return err
		}
		for i := 0; i < count && old != nil; i++ {
			datatype.PutBits(old[(first+i)*u.Size:][:u.Size], r[i].found)
		}
		first += count
	}
	return nil
}

// distinct returns the length of the longest prefix of offs without a repeat. A round must not update an element twice,
// because its operations are unordered.
func distinct(offs []int) int {
	for i, off := range offs {
		if slices.Contains(offs[:i], off) {
			return i
		}
	}
	return len(offs)
}

// apply updates the round's first count elements, by compare-and-swap if the transport lacks the operation.
func (r *round) apply(ctx context.Context, c *call, u datatype.Update, count int) error {
	a, native := c.t.wordAtomic(u, 0)
	for left := count; left > 0; {
		for i := range count {
			if e := &r[i]; !e.applied {
				a.Operand = e.operand
				if !native {
					a.Op, a.Compare, a.Operand = btl.AtomicCompareSwap, e.guess, combined(u, e.guess, e.operand)
				}
				c.atomicByNIC(a, e.at, &e.found)
			}
		}
		if err := c.wait(ctx); err != nil {
			return err
		}
		for i := range count {
			if e := &r[i]; !e.applied && (native || e.found == e.guess) {
				e.applied = true
				left--
			} else {
				e.guess = e.found
			}
		}
		if left > 0 && progress.Err(ctx) != nil {
			return progress.Err(ctx)
		}
	}
	return nil
}

// combined returns an element after an update. Unlike u.Combine it takes arrays too.
func combined(u datatype.Update, element, operand uint64) uint64 {
	u.Apply(raw.BytesOf(&element)[:u.Size], raw.BytesOf(&operand)[:u.Size], nil)
	return element
}

func (c *call) atomicByNIC(a btl.Atomic, at int, old *uint64) {
	c.t.w.rank.Process.Issued.To(int(c.t.peer), c.t.w.nic.transport.Name, "atomic", btl.Native.String()).Add(1, int(a.Width))
	c.t.atomics.Atomic(a, at, old, c.next())
}

// compareSwapByNIC is CompareSwap with the NIC's atomics. It takes the lock.
func (w *Window) compareSwapByNIC(ctx context.Context, expected, next, found []byte, rank, at int) error {
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reachByNIC(ctx, rank)
	if err != nil {
		return err
	}
	c := t.begin()
	defer c.end()
	a := btl.Atomic{Op: btl.AtomicCompareSwap, Width: uint8(len(found)), Compare: datatype.Bits(expected), Operand: datatype.Bits(next)}
	c.atomicByNIC(a, at, &c.word)
	err = c.wait(ctx)
	if err == nil {
		datatype.PutBits(found, c.word)
	}
	return err
}
