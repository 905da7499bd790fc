package rank

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/pml"
)

var errShrinking = errors.New("another goroutine is in Shrink on this communicator")

// A shrinking is one agreement on a communicator's survivors. It runs to its end on a goroutine of its own, even if the
// call that started it is cancelled, because the other members may have its result already.
type shrinking struct {
	census        coll.Census
	id            CommID
	origin        origin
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
		c.shrinking = c.beginShrinking()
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
	if s.err == nil {
		c.shrinking = nil
	}
	return s.survivors, s.err
}

func (c *Comm) id() CommID { return CommID(c.messages.ID()) }

func (c *Comm) openCensus() {
	c.nextCensus = c.rank.Messages.Context(c.id().census(c.shrinks))
	c.adopt(c.nextCensus, "the shrinking of ")
}

// beginShrinking opens all that the other members may use once the agreement has succeeded, which it cannot without this
// one: the survivors' communicator, and the context of the next agreement.
func (c *Comm) beginShrinking() *shrinking {
	s := &shrinking{id: c.rank.reserve(c.id().shrunk(c.shrinks)), origin: c.rank.here()}
	c.group.Context.CollectiveFailed() // the members may have given c up at different points
	s.census = coll.Census{Process: c.rank.Process, Context: c.nextCensus, Members: c.Members(), Rank: c.Rank(), NewDeaths: c.followDeaths()}
	c.shrinks++
	c.openCensus()
	return s
}

// agree runs the agreement, and makes the survivors' communicator. It takes the lock.
func (c *Comm) agree(s *shrinking) {
	r := c.rank
	r.Engine.Lock()
	defer r.Engine.Unlock()
	var dead pml.RankSet
	if err := r.awaitConfirmedLosses(); err != nil {
		s.err = s.census.Abandon(err)
	} else {
		dead, s.err = s.census.Run()
	}
	if s.err == nil {
		s.survivors = c.without(s, dead)
	} else {
		// This rank begins no other agreement, so members on which this one has succeeded must not wait for it in the next.
		c.nextCensus.Revoke(0, s.err)
		c.nextCensus.Close()
	}
	r.Unreserve(s.id, s.err)
	s.done = true
	s.finished.Broadcast()
	if !c.isOpen() {
		s.giveUp()
	}
}

// without returns the communicator of c's ranks but some, of which this is none.
func (c *Comm) without(s *shrinking, dead pml.RankSet) *Comm {
	members, self := c.Members(), c.Rank()
	if len(dead) > 0 {
		all, next := members, int32(0)
		members = make([]btl.PeerID, 0, len(all)-dead.Len())
		for _, r := range dead {
			members, next = append(members, all[next:r.First]...), r.End
			if int(r.First) < c.Rank() {
				self -= int(r.End - r.First)
			}
		}
		members = append(members, all[next:]...)
	}
	return c.child(s.id, nameOf(len(members)), s.origin, members, self)
}

// giveUp ends an agreement whose result no call will return, so that the other members do not wait for this one. s may be
// nil.
func (s *shrinking) giveUp() {
	switch {
	case s == nil:
	case s.survivors != nil:
		s.survivors.Free()
	case !s.done:
		_ = s.census.Abandon(fmt.Errorf("%w: rank %d closed the communicator during Shrink", btl.ErrClosed, s.census.Rank))
	}
}

func (c *Comm) isOpen() bool {
	_, open := c.rank.comms[c]
	return open
}
