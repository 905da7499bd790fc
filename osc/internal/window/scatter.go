package window

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// Scatter combines the n elements of src into the elements of a rank's part with the given offsets.
func (w *Window) Scatter(ctx context.Context, src []byte, n, rank int, offs []int, op datatype.Op) error {
	m, err := w.updateSpan(rank, 0, 0, op)
	if m == nil {
		return err
	}
	if err := NeedHost(src, raw.Bytes(offs)); err != nil {
		return err
	}
	if err := m.checkOffsets(offs, n); err != nil {
		return err
	}
	if err := progress.Err(ctx); err != nil {
		return err
	}
	u := w.typ.Update(op)
	if w.resident && !u.Whole() {
		return w.scatterLargeResident(ctx, op, src, rank, offs)
	}
	if w.nic != nil {
		return w.updateByNIC(ctx, u, src, nil, n, rank, 0, offs)
	}
	if mapped := m.updatable(); mapped != nil && w.scattersItself(m, *mapped) {
		scatterInto(*mapped, u, src, offs)
		runtime.KeepAlive(mapped)
		return nil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	if err := w.mapIfWanted(ctx, rank); err != nil {
		return err
	}
	if t := m.target; t.remote != nil && t.remote.Mapped != nil && w.scattersItself(m, t.remote.Mapped) {
		if _, err = w.reachInOrder(ctx, rank); err == nil {
			t.scatterMapped(u, src, offs)
		}
		return err
	}
	return w.scatterByWorker(ctx, u, src, rank, offs)
}

// scattersItself reports whether this rank applies its scatters to a mapped part. Once the owner has given the part up
// they go to the worker, whose refusal the next flush reports.
func (w *Window) scattersItself(m *member, mapped []byte) bool {
	return m.ByOrigin && (!m.SharedTail || !w.layout(int(m.Len)).Tail(mapped, 0).Closed())
}

// scatterInto reads arguments that lie in the part itself before it changes any, as a worker's pack would.
func scatterInto(part []byte, u datatype.Update, src []byte, offs []int) {
	if raw.Overlap(part, src) {
		src = slices.Clone(src)
	}
	if raw.Overlap(part, raw.Bytes(offs)) {
		offs = slices.Clone(offs)
	}
	u.ScatterAt(part, src, offs)
}

func (t *target) scatterMapped(u datatype.Update, src []byte, offs []int) {
	if t.scattered == nil {
		t.scattered = t.w.rank.Process.Issued.To(int(t.peer), t.remote.Peer.Transport.Name, "scatter", client.ByOrigin)
	}
	t.scattered.Add(len(offs), len(src))
	if r := t.w.rank.Engine.Trace; r != nil {
		defer r.Begin(trace.Event{Name: "Scatter", Peer: int64(t.peer), Tag: trace.None, Bytes: int64(len(src))}).End()
	}
	scatterInto(t.remote.Mapped, u, src, offs)
}

func (w *Window) scatterByWorker(ctx context.Context, u datatype.Update, src []byte, rank int, offs []int) error {
	t, err := w.stream(rank, Pushed)
	if err != nil {
		return err
	}
	defer t.leave()
	if t.updatesUnderWay() || t.pending(t.lastGather) {
		if err := t.awaitTransfers(ctx, t.lastGather); err != nil {
			return err
		}
		if err := t.awaitUpdates(ctx); err != nil {
			return err
		}
	}
	err = t.streams[Pushed].Scatter(ctx, u, src, offs)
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
