package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Drop says that a rank had no room for some appends, or that a procedure panicked there. The window works on.
type Drop struct {
	Rank, Stored, Dropped int
	Panic                 error
}

// A flush is the flush of one target, while it is under way.
type flush struct {
	t *target
	// call is nil if there are no puts or updates to confirm.
	call                    *call
	puts, updates, scatters uint64
	lastTransfer            uint64
	// relayed says that some puts had yet to be issued.
	relayed bool
	// streams are those that were open.
	streams [Lanes]*client.Stream
	tickets [Lanes]client.Ticket
}

func (t *target) startFlush() flush {
	if t.w.state == closed { // the rank has closed while the caller waited
		t.recordFailure(btl.ErrClosed)
		return flush{t: t}
	}
	f := flush{t: t, puts: t.puts.issued, updates: t.updates.issued, scatters: t.scatters.issued, lastTransfer: t.w.lastTransfer, streams: t.streams}
	f.relayed = t.pending(t.lastRelayedPut)
	if t.puts.open() || t.updates.open() {
		f.call = t.begin()
	}
	if t.puts.open() {
		t.remote.Flush(f.call.next())
	}
	if t.updates.open() {
		t.w.rank.Updates.Flush(t.remote, f.call.next())
	}
	for lane, s := range f.streams {
		if s != nil {
			f.tickets[lane] = s.StartFlush()
		}
	}
	return f
}

// waitDirect waits for the operations that do not go through the worker, which are all but appends and scatters.
func (f *flush) waitDirect(ctx context.Context) (err error) {
	t := f.t
	if f.call != nil {
		err = f.call.confirm(ctx)
		if err == nil {
			t.puts.confirmed, t.updates.confirmed = max(t.puts.confirmed, f.puts), max(t.updates.confirmed, f.updates)
		}
	}
	// A failure ends none of the other transfers, and a lock must not pass on before they have.
	if t.oldest != nil {
		if waitErr := t.awaitTransfers(ctx, f.lastTransfer); waitErr != nil {
			return cmp.Or(err, waitErr)
		}
	}
	if f.relayed {
		err = cmp.Or(err, t.confirmRelayed(ctx))
	}
	return err
}

// confirm is like finish, for a flush. A flush uses no buffer of the caller's, so once ctx has ended, confirm does not
// wait for a transport that cannot withdraw it.
func (c *call) confirm(ctx context.Context) error {
	t := c.t
	waitErr := t.w.rank.Engine.Await(ctx, &c.Counter, t)
	if waitErr != nil {
		c.Add(-t.cancel(&c.Counter, c.span))
	}
	if !c.Done() {
		c.abandon(t.recordFailure)
		return waitErr
	}
	t.recordFailure(c.TakeErr())
	c.end()
	return cmp.Or(t.failure, waitErr)
}

// recordFailure records that work was lost, unless err is nil. A transport or a worker reports a loss to one flush
// only, but another goroutine's flush, or a second try, must not succeed either.
func (t *target) recordFailure(err error) {
	if err != nil && t.failure == nil {
		t.failure = err
		t.touch()
	}
}

// wait waits for the whole flush. If the target has dropped appends, it adds a Drop to drops.
func (f *flush) wait(ctx context.Context, drops []Drop) ([]Drop, error) {
	t, err := f.t, f.waitDirect(ctx)
	for lane, s := range f.streams {
		if s == nil {
			continue
		}
		report, streamErr := s.AwaitFlush(ctx, f.tickets[lane])
		t.recordFailure(cmp.Or(report.Err, s.Lost()))
		err = cmp.Or(err, streamErr)
		if report.Dropped > 0 || report.Panic != nil {
			drops = append(drops, Drop{t.rank, report.Stored, report.Dropped, report.Panic})
		}
	}
	if err == nil && t.failure == nil {
		t.confirmScatters(f.scatters)
	}
	if t.flushed() {
		t.m.unflushed.Store(false)
	}
	// A mapped part takes puts even when its owner is dead, so a death counts whether or not anything was under way.
	return drops, cmp.Or(t.lost(), t.failure, err)
}

// flushed reports whether a flush would have nothing to wait for and nothing to report.
func (t *target) flushed() bool {
	return !t.puts.open() && !t.updates.open() && t.oldest == nil && t.failure == nil &&
		!slices.ContainsFunc(t.streams[:], func(s *client.Stream) bool { return s != nil && !s.Flushed() })
}

// FlushMapped completes what was done to mapped memory, and reports whether that was all there is to flush for a rank.
func (w *Window) FlushMapped(rank int) bool {
	raw.Fence()
	m := w.at(rank)
	return m != nil && m.mapped.Load() != nil && !m.unflushed.Load()
}

// Flush waits until all that was issued to a rank has been applied.
func (w *Window) Flush(ctx context.Context, rank int) ([]Drop, error) {
	if m, err := w.member(rank); m == nil {
		return nil, err
	}
	if w.FlushMapped(rank) {
		return nil, nil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.target(rank)
	if err != nil {
		return nil, err
	}
	return t.flush(ctx)
}

func (t *target) flush(ctx context.Context) ([]Drop, error) {
	if r := t.w.rank.Engine.Trace; r != nil {
		defer r.Begin(trace.With("Flush", int64(t.peer))).End()
	}
	f := t.startFlush()
	t.w.rank.Engine.Push()
	return f.wait(ctx, nil)
}

// FlushAll is Flush for every rank, all at once.
func (w *Window) FlushAll(ctx context.Context) ([]Drop, error) {
	if err := w.lockOpen(); err != nil {
		return nil, err
	}
	defer w.rank.Engine.Unlock()
	return w.flushAll(ctx)
}

func (w *Window) flushAll(ctx context.Context) ([]Drop, error) {
	if w.rank.Process.AnyLost() {
		w.touchLost()
	}
	drops, err := w.flushEach(ctx, w.touched)
	w.touched = slices.DeleteFunc(w.touched, func(t *target) bool {
		t.touched = !t.flushed()
		return !t.touched
	})
	return drops, err
}

// touchLost makes the next flush report the dead ranks that this rank has addressed.
func (w *Window) touchLost() {
	for _, t := range w.targets {
		if t.lost() != nil {
			t.touch()
		}
	}
}

// flushEach flushes all the targets at once. It has finished reading targets before it first waits, so other goroutines
// may change that list meanwhile.
func (w *Window) flushEach(ctx context.Context, targets []*target) (drops []Drop, first error) {
	if r := w.rank.Engine.Trace; r != nil {
		defer r.Begin(trace.Named("FlushAll")).End()
	}
	raw.Fence()
	flushes := w.spareFlushes[:0]
	w.spareFlushes = nil // another goroutine may flush while this one waits
	for _, t := range targets {
		flushes = append(flushes, t.startFlush())
	}
	w.rank.Engine.Push()
	for i := range flushes {
		var err error
		drops, err = flushes[i].wait(ctx, drops)
		if err != nil && first == nil {
			first = fmt.Errorf("rank %d: %w", flushes[i].t.rank, err)
		}
	}
	w.spareFlushes = flushes
	slices.SortFunc(drops, func(a, b Drop) int { return a.Rank - b.Rank })
	return drops, first
}

// Fence is FlushAll and then a barrier.
func (w *Window) Fence(ctx context.Context) ([]Drop, error) {
	if err := w.lockOpen(); err != nil {
		return nil, err
	}
	defer w.rank.Engine.Unlock()
	return w.fence(ctx, w.comm.Group(), "Fence")
}

// fence flushes and then runs a barrier in g. If a flush fails on one rank, fence fails on all, because the others must
// not assume that its updates were applied.
func (w *Window) fence(ctx context.Context, g *coll.Group, name string) ([]Drop, error) {
	call := g.Begin(ctx, coll.Signature{Name: name})
	drops, err := w.flushAll(ctx)
	if w.log != nil {
		err = cmp.Or(err, w.log.AwaitRewinds(ctx))
	}
	if w.state != open {
		w.releaseLocks(err == nil)
	}
	w.failCollective(call, err)
	coll.Barrier(call)
	return drops, call.End()
}

// failCollective fails call with the error of a flush, unless that is nil.
//
// If the flush failed because a target had closed its part early, the real cause is an earlier failure, such as a
// rank's death. A receive from that target ends with that cause, so the call waits for one and reports it instead.
func (w *Window) failCollective(call *coll.Call, err error) {
	if i := slices.IndexFunc(w.touched, (*target).closedEarly); err != nil && i >= 0 {
		for rank := w.touched[i].rank; call.OK(); call.Wait() {
			call.ReceiveInto(rank, func(size int) []byte { return make([]byte, size) })
		}
	}
	call.Fail(err)
}

// closedEarly reports whether work was lost because the target had closed its part.
func (t *target) closedEarly() bool {
	return errors.Is(t.failure, btl.ErrKeyRevoked) || errors.Is(t.failure, wire.ErrUnknownRegion)
}
