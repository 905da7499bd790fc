package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/trace"
)

var errNotLocked = errors.New("this rank does not hold the lock")

func (t *target) site() rma.SiteAddress { return rma.SiteAddress{Peer: t.peer, Site: t.m.Site} }

// Lock waits for the lock on a rank's part.
func (w *Window) Lock(ctx context.Context, rank int, shared bool) error {
	if m, err := w.member(rank); m == nil {
		return err
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	return w.lock(ctx, rank, shared)
}

func (w *Window) lock(ctx context.Context, rank int, shared bool) error {
	t, err := w.target(rank)
	if err = cmp.Or(err, progress.Err(ctx)); err != nil {
		return err
	}
	if r := w.rank.Engine.Trace; r != nil {
		defer r.Begin(trace.With("Lock", int64(t.peer))).End()
	}
	ticket, err := w.site.Acquire(ctx, t.site(), shared)
	if err == nil {
		t.tickets, t.shared = append(t.tickets, ticket), shared
	}
	return err
}

// takeTicket returns any of the holds that this rank has: one exclusive, or several shared and alike.
func (t *target) takeTicket() uint64 {
	ticket := t.tickets[len(t.tickets)-1]
	t.tickets = t.tickets[:len(t.tickets)-1]
	return ticket
}

// Unlock flushes, and gives up one hold on a rank's lock.
func (w *Window) Unlock(ctx context.Context, rank int) ([]Drop, error) {
	if m, err := w.member(rank); m == nil {
		return nil, err
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.target(rank)
	if err != nil {
		return nil, err
	}
	if len(t.tickets) == 0 {
		return nil, errNotLocked
	}
	if r := w.rank.Engine.Trace; r != nil {
		defer r.Begin(trace.With("Unlock", int64(t.peer))).End()
	}
	ticket := t.takeTicket()
	drops, err := t.flush(ctx)
	t.release(ticket, err == nil)
	return drops, err
}

// release gives a hold up. The next holder must see this one's updates, so after a flush
// that failed, as by cancellation, a goroutine waits for them first.
func (t *target) release(ticket uint64, flushed bool) {
	w := t.w
	if flushed || w.state == closed {
		w.site.Release(t.site(), ticket)
		return
	}
	f := t.startFlush()
	go func() {
		w.rank.Engine.Lock()
		defer w.rank.Engine.Unlock()
		// The next flush gives the report. With the target lost there is nothing to wait for.
		_ = f.waitDirect(context.Background())
		if f.streamed {
			t.stream.AwaitAnswer(f.ticket)
		}
		w.site.Release(t.site(), ticket)
	}()
}

// LockAll takes a shared lock on every rank. It goes in rank order, or else two
// calls could each wait behind an exclusive claim that waits for the other.
func (w *Window) LockAll(ctx context.Context) error {
	if w == nil {
		return errNil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	for rank := range w.members {
		if err := w.lock(ctx, rank, true); err != nil {
			for i := range rank {
				if t := w.members[i].target; len(t.tickets) > 0 {
					t.release(t.takeTicket(), true)
				}
			}
			return fmt.Errorf("rank %d: %w", rank, err)
		}
	}
	return nil
}

// UnlockAll flushes, and gives up one shared hold on every rank.
func (w *Window) UnlockAll(ctx context.Context) ([]Drop, error) {
	if err := w.lockOpen(); err != nil {
		return nil, err
	}
	defer w.rank.Engine.Unlock()
	for rank := range w.members {
		if t := w.members[rank].target; t == nil || len(t.tickets) == 0 || !t.shared {
			return nil, fmt.Errorf("this rank does not hold a shared lock on rank %d", rank)
		}
	}
	tickets := make([]uint64, len(w.members))
	for rank := range tickets {
		tickets[rank] = w.members[rank].target.takeTicket()
	}
	drops, err := w.flushAll(ctx)
	for rank, ticket := range tickets {
		w.members[rank].target.release(ticket, err == nil)
	}
	return drops, err
}

// Finish implements core.Resource. The rank will neither signal nor unlock any more, so nobody must wait for that.
func (w *Window) Finish() {
	w.site.Interrupt()
	w.releaseLocks(false)
	w.returnLeases()
}

// releaseLocks gives up what is still held at Close, so that ranks that wait for it can get there too.
func (w *Window) releaseLocks(flushed bool) {
	for i := range w.members {
		for t := w.members[i].target; t != nil && len(t.tickets) > 0; {
			t.release(t.takeTicket(), flushed)
		}
	}
}
