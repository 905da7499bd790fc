// Package coll holds the collective algorithms. They work on bytes, over the tagged messages of package pml, with the
// process's lock held. Package rank gives each communicator a Group, and packages mpi and osc run their collectives as
// Calls on that.
//
// Each collective chooses its algorithm only from its signature and from the members' placement on hosts, so members
// that pass the same arguments choose the same one. Every message carries the signature, so that those that do not get
// an error and not a hang.
package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// A Group is the collective half of a communicator.
//
// Every member numbers its collectives in the same way, and a collective's messages carry its number as their tag. A
// member on which one fails revokes that tag and all higher ones on every member. Earlier collectives, which other
// members may still be in, can finish.
type Group struct {
	Process *bml.Process
	Context *pml.Context
	// Members maps ranks to processes.
	Members []btl.PeerID
	Rank    int

	// formed is zero until teams has been called.
	formed teams

	next uint64
	// active is the call that is under way, if there is one.
	active *Call
	// ahead holds the first signature that has arrived for each collective that has not begun here.
	ahead map[uint64]claim
	// revocationSent says that the other members have been sent a revocation of the tags from revocationFrom on.
	revocationSent bool
	revocationFrom uint64
	calls          pool.Pool[Call]
}

// Announced marks a failure that every member hears of from the launcher, so that none needs to pass it on.
type Announced struct{ Err error }

func (a Announced) Error() string { return a.Err.Error() }
func (a Announced) Unwrap() error { return a.Err }

// Open starts checking the group's messages. The exported fields must be set.
func (g *Group) Open() { g.Context.SetChecker(g) }

// CheckSignature implements pml.SignatureChecker. A check at the time of receiving would come too late, because members
// that disagree run different algorithms and may never receive from each other.
func (g *Group) CheckSignature(e pml.Envelope) {
	theirs := claim{int(e.Source), packedSignature(e.Signature)}
	c := g.active
	if c != nil && c.tag != e.Tag {
		c = nil
	}
	switch {
	case c != nil && c.signature == theirs.signature, g.Context.Revoked(e.Tag) != nil:
	case c != nil:
		g.revoke(e.Tag, disagreement(claim{g.Rank, c.signature}, theirs))
	case e.Tag < g.next:
		g.revoke(e.Tag, fmt.Errorf("ranks %d and %d disagree on an earlier collective, which was %v on rank %[2]d",
			g.Rank, theirs.rank, theirs.signature.kind()))
	default:
		g.recordAhead(e.Tag, theirs)
	}
}

func (g *Group) recordAhead(tag uint64, theirs claim) {
	if g.ahead == nil {
		g.ahead = map[uint64]claim{}
	}
	if first, heard := g.ahead[tag]; !heard {
		g.ahead[tag] = theirs
	} else if first.signature != theirs.signature {
		g.revoke(tag, disagreement(first, theirs))
	}
}

// Begin starts this member's next collective. Every Begin is followed by End, even for a call that is misused.
func (g *Group) Begin(ctx context.Context, sig Signature) *Call {
	c := g.calls.Get()
	c.sig, c.signature = sig, sig.pack()
	g.begin(ctx, c)
	return c
}

// begin starts a call that has its signature.
func (g *Group) begin(ctx context.Context, c *Call) {
	c.Group, c.ctx, c.tag = g, ctx, g.next
	if g.active == nil {
		g.active = c
	} else {
		g.refuseConcurrent(c)
	}
	g.next++
	if r := g.Process.Engine.Trace; r != nil {
		c.span = r.Begin(c.event())
	}
	c.err = g.Context.Revoked(c.tag)
	if c.err == nil && !progress.Endless(ctx) {
		c.err = progress.Err(ctx)
	}
	if len(g.ahead) > 0 {
		if first, heard := g.ahead[c.tag]; heard && first.signature != c.signature {
			c.Fail(disagreement(claim{g.Rank, c.signature}, first))
		}
		delete(g.ahead, c.tag)
	}
}

// refuseConcurrent fails the active call and a second one. Another member may have begun the two in the opposite order.
func (g *Group) refuseConcurrent(second *Call) {
	first := g.active
	if g.Context.Revoked(first.tag) != nil {
		return
	}
	err := fmt.Errorf("rank %d began %v while %v was under way on the same communicator: give each goroutine a Dup of its own",
		g.Rank, &second.sig, &first.sig)
	first.Fail(err)
	g.revoke(first.tag, err)
}

// End finishes the call's messages and returns its error. If there is one, the collective fails on the other members
// too.
func (c *Call) End() error {
	if c.unpushed || len(c.pending) > 0 {
		c.Wait()
	}
	err := c.err
	if err != nil {
		c.propagateFailure()
	}
	if c.active == c {
		c.active = nil
	}
	if c.span != nil {
		c.span.End()
	}
	c.used = 0
	if len(c.borrowed) > 0 {
		c.freeBorrowed()
	}
	c.ctx, c.err = nil, nil
	c.calls.Put(c)
	return err
}

func (c *Call) propagateFailure() {
	cause := c.Context.Revoked(c.tag)
	if cause == nil {
		cause = fmt.Errorf("%v failed on rank %d, and with it the communicator's collectives: %w", &c.sig, c.Rank, c.err)
	}
	c.revoke(c.tag, cause)
}

// revoke fails the collective with the given tag, and all later ones, on every member.
func (g *Group) revoke(tag uint64, cause error) {
	g.Context.Revoke(tag, cause)
	_, announced := errors.AsType[Announced](cause)
	if !announced && !pml.SentToAll(cause) && !g.Context.Closed() {
		g.revokeAtOthers(tag, cause)
	}
}

func (g *Group) revokeAtOthers(tag uint64, cause error) {
	if g.revocationSent && g.revocationFrom <= tag {
		return
	}
	g.revocationSent, g.revocationFrom = true, tag
	for rank, member := range g.Members {
		if rank != g.Rank {
			g.Context.RevokeAt(member, tag, cause)
		}
	}
}

// Close fails pending and later calls. The other members hear of a pending one, which they could not finish.
func (g *Group) Close() {
	if c := g.active; c != nil {
		if cause := g.Context.Revoked(c.tag); cause != nil {
			g.revoke(c.tag, cause) // End would do this, but cannot once the context is closed
		} else {
			g.revokeAtOthers(c.tag, fmt.Errorf("%w: rank %d closed the communicator during %v", btl.ErrClosed, g.Rank, &c.sig))
		}
	}
	g.Context.Close()
}

// Broken returns why the next collective would fail at once, or nil.
func (g *Group) Broken() error { return g.Context.Revoked(g.next) }
