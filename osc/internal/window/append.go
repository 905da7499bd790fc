package window

import (
	"context"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// stream returns a target whose stream is open. It counts the caller in t.calls, so the caller has to call t.leave.
func (w *Window) stream(rank int) (*target, error) {
	t, err := w.target(rank)
	if err != nil {
		return nil, err
	}
	if t.stream == nil {
		opts := client.StreamOptions{OnIssue: t.touch}
		if w.waitForRoom {
			opts.WaitForRoom = int(t.m.Len) / 2
		}
		if t.stream, err = w.rank.Initiator.Open(t.peer, t.m.workerAddress, t.m.Log, opts); err != nil {
			return nil, err
		}
	}
	t.calls++
	return t, nil
}

// Append has a rank's worker append a record.
func (w *Window) Append(ctx context.Context, record []byte, rank int) error {
	return w.append(ctx, record, rank, false)
}

// append is the fast path, which copies the record into the open pack. Every other case ends in a tail call, so that no
// value has to be saved on the stack. checked says that ctx is known not to have ended.
func (w *Window) append(ctx context.Context, record []byte, rank int, checked bool) error {
	if !checked && !progress.Endless(ctx) {
		return w.checkAndAppend(ctx, record, rank)
	}
	m := w.at(rank)
	if m == nil {
		return w.noMember(rank)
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

func (w *Window) checkAndAppend(ctx context.Context, record []byte, rank int) error {
	if err := progress.Err(ctx); err != nil && w.at(rank) != nil {
		return err
	}
	return w.append(ctx, record, rank, true)
}

func (w *Window) appendSlowly(ctx context.Context, record []byte, rank int, locked bool) error {
	if !locked {
		w.rank.Engine.Lock()
	}
	defer w.rank.Engine.Unlock()
	t, err := w.stream(rank)
	if err != nil {
		return err
	}
	defer t.leave()
	t.m.appending = t.stream
	return t.stream.Append(ctx, record)
}

// Appended returns this rank's part up to its tail.
func (w *Window) Appended() []byte {
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	if w.state == closed {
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
	return w.log.Rewind(ctx)
}
