package rank

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
)

var errShrinking = errors.New("another goroutine is in Shrink on this communicator")

// A shrinking is one agreement on a communicator's survivors. It runs to its end on a goroutine of its own, even if the
// call that started it is cancelled, because the other members may have its result already.
type shrinking struct {
	done, awaited bool
	finished      progress.Signal
	survivors     *Comm
	err           error
}

// Shrink returns the communicator of the ranks that the survivors agree are alive.
// If ctx ends first, the next call waits for the same agreement.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	if !c.isOpen() {
		return nil, btl.ErrClosed
	}
	if c.shrinking == nil {
		c.shrinking = new(shrinking)
		go c.agree(c.shrinking)
	}
	s := c.shrinking
	if s.awaited {
		return nil, errShrinking
	}
	s.awaited = true
	err := progress.Err(ctx)
	for err == nil && !s.done {
		err = c.rank.Engine.Wait(ctx, &s.finished, progress.Label("the other survivors"))
	}
	s.awaited = false
	switch {
	case err != nil:
		return nil, err
	case !c.isOpen():
		return nil, btl.ErrClosed
	}
	c.shrinking = nil
	return s.survivors, s.err
}

// agree runs the agreement, and makes the survivors' communicator. It takes the lock.
func (c *Comm) agree(s *shrinking) {
	r := c.rank
	r.Engine.Lock()
	defer r.Engine.Unlock()
	call := c.recovery.Begin(context.Background(), coll.Signature{Kind: coll.KindShrink})
	id := r.Reserve(call)
	defer func() { r.Unreserve(id, s.err) }()
	call.Fail(r.awaitConfirmedLosses())
	ranks := coll.Survivors(call, r.awaitDeath)
	s.err = call.End()
	if s.err == nil {
		s.survivors = c.derive(id, ranks)
	}
	s.done = true
	s.finished.Broadcast()
	if !c.isOpen() {
		s.discard()
	}
}

// discard closes a result that no call will return, so that its other members do not wait for this one. s may be nil.
func (s *shrinking) discard() {
	if s != nil && s.survivors != nil {
		s.survivors.Free()
	}
}

func (c *Comm) isOpen() bool {
	_, open := c.rank.comms[c]
	return open
}

// Recovery returns the group in which c would shrink. Its collectives work even when c's have failed, so a
// communicator that never shrinks, such as a window's, can use it to recover.
func (c *Comm) Recovery() *coll.Group { return &c.recovery }
