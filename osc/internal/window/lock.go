package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/trace"
)

var errNotLocked = errors.New("this rank does not hold the lock")

func (t *target) site() rma.SiteAddress { return rma.SiteAddress{Peer: t.peer, Site: t.m.Site} }

// lockSite is the site that has the part's lock.
func (t *target) lockSite() rma.SiteAddress {
	if t.w.resident {
		return rma.SiteAddress{Peer: t.holder, Site: t.m.PartSite}
	}
	return t.site()
}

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
	err = cmp.Or(err, progress.Err(ctx))
	if err != nil {
		return err
	}
	if r := w.rank.Engine.Trace; r != nil {
		defer r.Begin(trace.With("Lock", int64(t.peer))).End()
	}
	if w.resident {
		w.rank.Initiator.Meet(t.holder)
	}
	ticket, err := w.site.Acquire(ctx, t.lockSite(), t.peer, shared)
	if w.resident && w.state == open && errors.Is(err, btl.ErrClosed) {
		return t.whyRefused(ctx, err)
	}
	if err == nil {
		t.tickets, t.shared = append(t.tickets, ticket), shared
	}
	return err
}

// takeTicket removes and returns one of this rank's holds on the lock. Any will do, because there is either one
// exclusive hold or several shared ones.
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

// release gives up a hold on the lock. The next holder must see this rank's updates. So if the flush has failed, for
// example by cancellation, a goroutine waits for the updates before it releases the lock.
func (t *target) release(ticket uint64, flushed bool) {
	w := t.w
	if flushed || w.state == closed {
		w.site.Release(t.lockSite(), ticket)
		return
	}
	f := t.startFlush()
	go func() {
		w.rank.Engine.Lock()
		defer w.rank.Engine.Unlock()
		// Errors are left for the next flush to report. If the target has failed, there is nothing to wait for.
		_ = f.waitDirect(context.Background())
		if s := f.streams[Pushed]; s != nil {
			s.AwaitAnswer(f.tickets[Pushed])
		}
		w.site.Release(t.lockSite(), ticket)
	}()
}

// LockAll takes a shared lock on every rank. It goes in rank order, because otherwise two calls could deadlock, each
// queued behind an exclusive claim that waits for the other.
func (w *Window) LockAll(ctx context.Context) error {
	if w == nil {
		return errNil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	for rank := range w.members {
		if err := w.lock(ctx, rank, true); err != nil {
			for i := range rank {
				if t := w.targetOf(i); len(t.tickets) > 0 {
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
		if m := w.at(rank); m == nil || m.target == nil || len(m.target.tickets) == 0 || !m.target.shared {
			return nil, fmt.Errorf("this rank does not hold a shared lock on rank %d", rank)
		}
	}
	tickets := make([]uint64, len(w.members))
	for rank := range tickets {
		tickets[rank] = w.targetOf(rank).takeTicket()
	}
	drops, err := w.flushAll(ctx)
	for rank, ticket := range tickets {
		w.targetOf(rank).release(ticket, err == nil)
	}
	return drops, err
}

// Finish implements rank.Resource. This rank will neither signal nor unlock any more, so Finish ends others' waits for
// that.
func (w *Window) Finish() {
	w.site.Interrupt()
	w.releaseLocks(false)
	w.returnLeases()
}

// releaseLocks gives up the locks that are still held at Close, so that the ranks that wait for them can reach Close
// too.
func (w *Window) releaseLocks(flushed bool) {
	for _, t := range w.targets {
		for len(t.tickets) > 0 {
			t.release(t.takeTicket(), flushed)
		}
	}
}
