package coll

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/pml"
)

var errExcluded = errors.New("the other ranks have given this one up")

// A Census is one member's part in an agreement on who has died. It runs on the tree of pml.Neighbours, which closes
// over the members that go.
//
//  1. Each member reports to its parent, once its children have, the deaths that they and it know of.
//  2. The root proposes those, under its rank as the ballot. The proposal goes down the tree.
//  3. Each member reports that it holds the proposal, once its children have.
//  4. The root decides. Each member that learns of that ends the context with pml.ErrDone, which tells its neighbours.
//
// A member that gets a new neighbour repeats its last message to that one. A member that becomes the root proposes what it
// holds, if it holds anything. Every death is announced, and no living member is taken for dead. So once a root has
// decided, all that are left hold its proposal, and no root can make another.
//
// A member that has decided therefore need not keep the result. One that asks it later has the result already, and
// lacks only the news. If even that has been forgotten, the asker goes on as if that member had died.
type Census struct {
	Process *bml.Process
	// Context serves this agreement alone. Every member opens it before any can begin.
	Context *pml.Context
	Members []btl.PeerID
	Rank    int
	// NewDeaths returns the members that are known to have ended, each once. A member that is merely lost may be alive
	// behind a broken link. Process.Room is broadcast when there are more.
	NewDeaths func() []int

	// dead is what this member reports. gone is what shapes its tree: the deaths that it has been told of itself, and the
	// members that have left the agreement.
	dead, gone pml.RankSet
	edges      []*edge
	ballot     ballot
	proposal   pml.RankSet
	// changed says that a transfer has ended since the last step began.
	changed bool
	err     error
}

// A ballot names a proposal by the rank that made it, plus 1. A later root has a higher rank.
type ballot int32

const (
	// noMessage is the ballot of an edge that has carried nothing, and noProposal that of a first report.
	noMessage ballot = iota - 1
	noProposal
)

// An edge leads to a neighbour in the tree.
type edge struct {
	rank        int
	sent, heard ballot
}

// Run returns the dead members, which are the same for all that get no error. It closes the context.
func (c *Census) Run() (dead pml.RankSet, err error) {
	for c.err == nil {
		c.changed = false
		revoked := c.Context.Revoked(0)
		switch {
		case errors.Is(revoked, pml.ErrDone):
			return c.decide()
		case revoked != nil:
			c.err = revoked
		case c.step():
			return c.decide()
		case c.Process.Lost(c.Process.Self) != nil:
			c.err = c.Process.Lost(c.Process.Self)
		case !c.changed && c.err == nil:
			c.fail(c.Process.Engine.Wait(context.Background(), &c.Process.Room, c))
		}
	}
	return nil, c.Abandon(c.err)
}

func (c *Census) decide() (pml.RankSet, error) {
	if c.ballot == noProposal || c.proposal.Has(c.Rank) {
		return nil, errors.Join(errExcluded, c.end(pml.ErrDone))
	}
	return c.proposal, c.end(pml.ErrDone)
}

// end closes the context. The neighbours watch it, and get the cause. It returns the process's own failure, if any.
func (c *Census) end(cause error) error {
	c.Context.Revoke(0, cause)
	c.Context.Close()
	return c.Process.Lost(c.Process.Self)
}

// Abandon makes the agreement fail on the members that have not decided, and returns err.
func (c *Census) Abandon(err error) error {
	_ = c.end(fmt.Errorf("the agreement on the survivors failed on rank %d: %w", c.Rank, err)) // err came first
	c.Process.Room.Broadcast()
	return err
}

func (c *Census) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// step sends what is due, and reports whether this member is the root and can decide.
func (c *Census) step() (decided bool) {
	for _, rank := range c.NewDeaths() {
		c.dead.Add(rank)
		c.gone.Add(rank)
	}
	children, parent := c.findEdges()
	// Sending may poll, and so bring a later proposal. That is left to the next step.
	held, proposal := c.ballot, c.proposal
	confirmed := func() bool { return !slices.ContainsFunc(children, func(e *edge) bool { return e.heard < held }) }
	if own := ballot(c.Rank + 1); parent == nil && held != own {
		if held == noProposal {
			if !confirmed() {
				return false
			}
			proposal = slices.Clone(c.dead)
		}
		held, c.ballot, c.proposal = own, own, proposal
	}
	for _, child := range children {
		if held > max(noProposal, child.heard) {
			c.send(child, held, proposal)
		}
	}
	if !confirmed() {
		return false
	}
	if parent != nil {
		c.send(parent, held, c.dead)
	}
	return parent == nil && c.err == nil
}

// findEdges brings the edges up to date with who is gone.
func (c *Census) findEdges() (children []*edge, parent *edge) {
	old := c.edges
	c.edges = nil
	for _, rank := range pml.Neighbours(c.Rank, len(c.Members), c.gone) {
		if i := slices.IndexFunc(old, func(e *edge) bool { return e.rank == rank }); i >= 0 {
			c.edges = append(c.edges, old[i])
			continue
		}
		e := &edge{rank: rank, sent: noMessage, heard: noMessage}
		c.edges = append(c.edges, e)
		c.Context.Watch(c.Members[rank])
		c.listen(e)
	}
	if last := len(c.edges) - 1; last >= 0 && c.edges[last].rank < c.Rank {
		return c.edges[:last], c.edges[last]
	}
	return c.edges, nil
}

// send sends a ballot and a set, unless the edge has carried that ballot.
func (c *Census) send(e *edge, b ballot, ranks pml.RankSet) {
	if e.sent >= b {
		return
	}
	e.sent = b
	msg := ranks.Append(binary.LittleEndian.AppendUint32(nil, uint32(b)))
	r, err := c.Context.Send(c.Members[e.rank], pml.Envelope{Source: int32(c.Rank)}, msg)
	c.Process.Engine.Push()
	if r == nil {
		c.check(e, err)
		return
	}
	c.whenDone(r, func(err error) { c.check(e, err) })
}

// listen takes a neighbour's messages until that one goes, or the context ends.
func (c *Census) listen(e *edge) {
	var msg []byte
	r := c.Context.ReceiveInto(c.Members[e.rank], pml.Pattern{Source: int32(e.rank)}, func(size int) []byte {
		msg = make([]byte, size)
		return msg
	})
	c.whenDone(r, func(err error) {
		if err == nil {
			err = c.take(e, msg)
		}
		if c.check(e, err); err == nil {
			c.listen(e)
		}
	})
}

func (c *Census) whenDone(r *pml.Request, f func(error)) {
	r.Notify(progress.CompletionFunc(func(err error) {
		r.Free()
		f(err)
		c.changed = true
		c.Process.Room.Broadcast()
	}))
}

func (c *Census) take(e *edge, msg []byte) error {
	if len(msg) < 4 {
		return fmt.Errorf("%w: rank %d sent no ballot", btl.ErrProtocol, e.rank)
	}
	ranks, err := pml.ParseRankSet(msg[4:], len(c.Members))
	if err != nil {
		return err
	}
	e.heard = ballot(binary.LittleEndian.Uint32(msg))
	if e.rank > c.Rank {
		c.dead.Merge(ranks)
	} else if e.heard > c.ballot {
		c.ballot, c.proposal = e.heard, ranks
	}
	return nil
}

// check deals with the outcome of a transfer on an edge.
func (c *Census) check(e *edge, err error) {
	switch {
	case err == nil, c.Context.Revoked(0) != nil:
	case errors.Is(err, btl.ErrPeerFailed): // the launcher will say which end of the link has to go
	case pml.ClosedByPeer(err) && c.ballot != noProposal:
		// It may have decided. Without this member's hold on a proposal, it cannot have.
		c.gone.Add(e.rank)
		c.changed = true
	default:
		c.fail(err)
	}
}

// String says whom the agreement waits for.
func (c *Census) String() string {
	for _, e := range c.edges {
		if e.rank < c.Rank || e.heard < c.ballot {
			return fmt.Sprintf("%s's part in %s", c.Process.Name(c.Members[e.rank]), c.Context)
		}
	}
	return c.Context.String()
}
