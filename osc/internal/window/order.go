package window

import (
	"cmp"
	"context"

	"github.com/gorun-hpc/mpi/btl"
)

// One origin's updates apply in the order of the calls. Scatters go through the worker while all other updates go
// directly, so a call first waits for what is under way on the other path. A program that uses only one of the paths
// between two flushes never waits.

// An order is what a target has under way that a later update must not overtake.
type order struct {
	scatters opCount
	// lastUpdate is the value of updates.issued after the latest update that has to stay in order. Strided puts count
	// in updates too, but need no order.
	lastUpdate uint64
}

// updatable returns the part if an update may be applied to it now, without the lock.
func (m *member) updatable() *[]byte {
	if m.scattering.Load() {
		return nil
	}
	return m.mapped.Load()
}

func (t *target) issuedScatter() {
	t.scatters.issued++
	if !t.m.scattering.Load() {
		t.m.scattering.Store(true)
	}
}

func (t *target) confirmScatters(n uint64) {
	if n > t.scatters.confirmed {
		t.scatters.confirmed = n
		t.m.scattering.Store(t.scatters.open())
	}
}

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

// reachInOrder is like reach, and also waits for the scatters that a direct update must not overtake.
func (w *Window) reachInOrder(ctx context.Context, rank int) (*target, error) {
	t, err := w.reach(ctx, rank)
	if err != nil || !t.scatters.open() {
		return t, err
	}
	t.calls++
	defer t.leave()
	if err := t.awaitScatters(ctx); err != nil {
		return nil, err
	}
	return t, t.checkOpen()
}

// awaitScatters waits until the scatters so far have been applied. It leaves the report on appends to the next flush.
func (t *target) awaitScatters(ctx context.Context) error {
	if !t.scatters.open() {
		return nil
	}
	issued := t.scatters.issued
	err := t.stream.AwaitApplied(ctx, t.stream.StartFlush())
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
