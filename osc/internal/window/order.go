package window

import (
	"cmp"
	"context"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// One origin's updates apply in the order of the calls. Scatters may go through the worker while all other updates
// go directly, so a call first waits for what is under way on the other path. A program that uses only one of the paths
// between two flushes never waits.

// An order is what a target has under way that a later update must not overtake.
type order struct {
	scatters opCount
	// lastUpdate is the value of updates.issued after the latest update that has to stay in order. Strided puts count
	// in updates too, but need no order.
	lastUpdate uint64
	// lastGather is the number of the latest transfer that is a gather, and lastDeferred that of the latest which was
	// not sent at once.
	lastGather, lastDeferred uint64
	// deferred holds the gathers whose turn has not come, and deferring says that the goroutine for them is running.
	deferred  pool.Queue[deferredGather]
	deferring bool
}

// updatable returns the part if an update may be applied to it now, without the lock.
func (m *member) updatable() *[]byte {
	if m.ordering.Load() {
		return nil
	}
	return m.mapped.Load()
}

func (t *target) issuedScatter() {
	t.scatters.issued++
	if !t.m.ordering.Load() {
		t.m.ordering.Store(true)
	}
}

func (t *target) confirmScatters(n uint64) {
	if n > t.scatters.confirmed {
		t.scatters.confirmed = n
		t.updateOrdering()
	}
}

func (t *target) updateOrdering() { t.m.ordering.Store(t.scatters.open() || t.pending(t.lastDeferred)) }

// issuedUpdate notes a direct update whose call returns before it is known to have been applied.
func (t *target) issuedUpdate() {
	t.issued(&t.updates)
	t.lastUpdate = t.updates.issued
}

// fetched returns err, the result of a fetching update. An update that was cancelled may still be under way, so after
// an error it counts as issued.
func (t *target) fetched(err error) error {
	if err != nil && t.w.state != closed {
		t.issuedUpdate()
	}
	return err
}

// reachInOrder is like reach, and also waits for the scatters and gathers that a direct update must not overtake.
func (w *Window) reachInOrder(ctx context.Context, rank int) (*target, error) {
	t, err := w.reach(ctx, rank)
	if err != nil || !t.m.ordering.Load() {
		return t, err
	}
	t.calls++
	defer t.leave()
	if err := t.awaitTransfers(ctx, t.lastDeferred); err != nil {
		return nil, err
	}
	if err := t.awaitScatters(ctx); err != nil {
		return nil, err
	}
	t.updateOrdering()
	return t, t.checkOpen()
}

// awaitScatters waits until the scatters so far have been applied. It leaves the report on appends to the next flush.
func (t *target) awaitScatters(ctx context.Context) error {
	if !t.scatters.open() {
		return nil
	}
	issued := t.scatters.issued
	stream := t.streams[Pushed]
	err := stream.AwaitApplied(ctx, stream.StartFlush())
	err = cmp.Or(err, t.failure)
	if err == nil {
		t.confirmScatters(issued)
	}
	return err
}

func (t *target) updatesUnderWay() bool { return t.updates.confirmed < t.lastUpdate }

// awaitUpdates waits until the direct updates so far have been applied. The caller has counted itself in t.calls.
func (t *target) awaitUpdates(ctx context.Context) error {
	if t.updates.confirmed >= t.lastUpdate {
		return t.checkOpen()
	}
	c, issued := t.begin(), t.updates.issued
	t.w.rank.Updates.Flush(t.remote, c.next())
	if err := c.finish(ctx); err != nil {
		return err
	}
	t.updates.confirmed = max(t.updates.confirmed, issued)
	return t.checkOpen()
}

// checkOpen fails if the window has closed while the caller waited.
func (t *target) checkOpen() error {
	if t.w.state == closed {
		return btl.ErrClosed
	}
	return nil
}

// abandon ends a call whose context has ended, without waiting for its operations. They must use no buffer of the caller's.
func (c *call) abandon(done func(error)) {
	go func() {
		rank := c.t.w.rank
		rank.Engine.Lock()
		defer rank.Engine.Unlock()
		done(c.finish(context.Background()))
	}()
}
