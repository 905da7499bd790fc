package window

import (
	"context"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Append appends a record to a rank's part. Its fast path copies the record into the open pack, and every other case
// ends in a tail call, so that no value has to be saved on the stack.
func (w *Window) Append(ctx context.Context, record []byte, rank int) error {
	if !progress.Endless(ctx) {
		if err := progress.Err(ctx); err != nil && w.has(rank) {
			return err
		}
	}
	m := w.at(rank)
	if m == nil || device.Any() {
		return w.appendChecked(ctx, record, rank)
	}
	engine := w.engine
	if !engine.TryLock() {
		return w.appendSlowly(ctx, record, rank, false)
	}
	if m.appending == nil {
		return w.appendSlowly(ctx, record, rank, true)
	}
	switch room := m.appending.TryReserve(len(record)); {
	case room == nil:
		return w.appendSlowly(ctx, record, rank, true)
	case raw.IsLine(len(record)):
		raw.CopyLine(room, record)
	case raw.IsWords(len(record)):
		raw.CopyWords(room, record)
	default:
		copy(room, record)
	}
	engine.Unlock()
	return nil
}

func (w *Window) appendChecked(ctx context.Context, record []byte, rank int) error {
	if onDevice(record) {
		return w.appendDevice(ctx, record, rank)
	}
	if !w.has(rank) {
		return w.noMember(rank)
	}
	return w.appendSlowly(ctx, record, rank, false)
}

func (w *Window) appendSlowly(ctx context.Context, record []byte, rank int, locked bool) error {
	if !locked {
		w.rank.Engine.Lock()
	}
	defer w.rank.Engine.Unlock()
	if w.resident {
		return errResidentAppend
	}
	if err := w.mapIfWanted(ctx, rank); err != nil {
		return err
	}
	t, err := w.stream(rank, Pushed)
	if err != nil {
		return err
	}
	defer t.leave()
	t.m.appending = t.streams[Pushed]
	return t.m.appending.Append(ctx, record)
}

// Appended returns this rank's part up to its tail.
func (w *Window) Appended() []byte {
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	if w.state == closed || w.resident {
		return nil
	}
	n := min(w.log.Len(), len(w.local))
	return w.Local()[:n:n]
}

// WaitAppended sleeps until n elements have been appended here.
func (w *Window) WaitAppended(ctx context.Context, n int) error {
	if w == nil {
		return errNil
	}
	if w.resident {
		return errResidentAppend
	}
	if _, err := w.span(w.comm.Rank(), 0, n); err != nil {
		return err
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	if w.state != open {
		return btl.ErrClosed
	}
	return w.log.Wait(ctx, max(n, 0)*w.typ.Size)
}

// ResetAppended moves this rank's tail back to the start.
func (w *Window) ResetAppended(ctx context.Context) error {
	if err := w.lockOpen(); err != nil {
		return err
	}
	defer w.rank.Engine.Unlock()
	if w.resident {
		return errResidentAppend
	}
	return w.log.Rewind(ctx)
}
