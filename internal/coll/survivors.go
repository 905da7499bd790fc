package coll

import (
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/pml"
)

var errExcluded = errors.New("the other ranks have given this one up")

// A census is a call that goes on when members die.
type census struct {
	*Call
	awaitDeath func(btl.PeerID) error
}

// Survivors has the living members agree on who they are.
//
// First each member sends an empty message to all others, and takes those that it hears from to be alive. Then each in
// turn sends its view to all others, who adopt it unless the sender dies first. Every death is announced, and no living
// member is taken for dead. So once one member has survived its own turn, all have the same view, and later turns only
// repeat it.
//
// A lost member may still be alive behind a broken link. awaitDeath returns nil once it is known to have ended.
func Survivors(call *Call, awaitDeath func(btl.PeerID) error) (ranks []int) {
	c := census{call, awaitDeath}
	var view []byte // 1 for each member that is taken to be alive
	hellos := c.sendToOthers(nil)
	for rank := range c.Members {
		var alive byte
		if rank == c.Rank || c.receiveFrom(rank, nil) {
			alive = 1
		}
		view = append(view, alive)
	}
	c.finishSends(hellos)

	theirs := make([]byte, len(view))
	for rank := range c.Members {
		if rank == c.Rank {
			c.finishSends(c.sendToOthers(view))
		} else if c.receiveFrom(rank, theirs) {
			copy(view, theirs)
		}
	}
	for rank, alive := range view {
		if alive == 1 {
			ranks = append(ranks, rank)
		}
	}
	c.Fail(c.Process.Lost(c.Members[c.Rank]))
	if !slices.Contains(ranks, c.Rank) {
		c.Fail(errExcluded)
	}
	return ranks
}

// sendToOthers starts sending data to every other member, and returns each one's request, if it has one.
func (c census) sendToOthers(data []byte) []*pml.Request {
	requests := make([]*pml.Request, c.Size())
	for rank, member := range c.Members {
		if rank != c.Rank && c.OK() {
			var err error
			requests[rank], err = c.Context.Send(member, c.envelope(), data)
			c.tolerate(rank, err)
		}
	}
	c.Process.Engine.Push()
	return requests
}

func (c census) finishSends(requests []*pml.Request) {
	for rank, r := range requests {
		if r != nil {
			_, err := c.waitFor(r)
			c.tolerate(rank, err)
		}
	}
}

// receiveFrom receives from a member, and reports whether it lived to send.
func (c census) receiveFrom(from int, buf []byte) bool {
	if !c.OK() {
		return false
	}
	status, err := c.waitFor(c.Context.Receive(c.Members[from], c.pattern(from), buf))
	c.tolerate(from, err)
	// A dead member's first, empty message can come after the news of its death, and is then received in place of its
	// view.
	return err == nil && status.Size == len(buf)
}

// tolerate fails the call with err, unless that is the death of the given member.
func (c census) tolerate(rank int, err error) {
	if c.OK() && errors.Is(err, btl.ErrPeerFailed) && !pml.Relayed(err) {
		err = c.awaitDeath(c.Members[rank])
	}
	c.Fail(err)
}

// waitFor waits for a request, after cancelling it if the call has failed.
func (c census) waitFor(r *pml.Request) (pml.Status, error) {
	if c.err != nil {
		r.Cancel(c.err)
	}
	return r.Wait(c.ctx, r.Generation())
}
