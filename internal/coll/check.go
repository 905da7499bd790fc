package coll

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/internal/coll/board"
	"github.com/gorun-hpc/mpi/pml"
)

// This file finds members that disagree on a collective. A check at the time of receiving would come too late, because
// such members run different algorithms and may never receive from each other.

// remembered is how many signatures of ended calls a group keeps. A member cannot get that far ahead on a board.
const remembered = 2 * board.Depth

// agreement is what a group knows of its members' signatures.
type agreement struct {
	// digest covers the arguments of all calls so far.
	digest uint64
	// ended holds the labels of the latest calls that have succeeded, by tag.
	ended [remembered]board.Label
	// ahead holds the fullest claim that has arrived for each collective that has not begun here.
	ahead map[uint64]claim
	// signatureSent is where the group stood when it last sent a signature.
	signatureSent standing
}

// Open starts checking the group's messages. The exported fields must be set.
func (g *Group) Open() { g.Context.SetChecker(g) }

// nextDetail returns the claim.detail of the next call, if that has the given excess.
func (g *Group) nextDetail(excess uint32) uint64 { return g.digest>>32<<32 | 1<<63 | uint64(excess) }

// number gives a call its tag and its label.
func (c *Call) number() {
	g := c.Group
	c.tag, c.label.Detail = g.begun, g.nextDetail(c.excess)
	g.begun, g.digest = g.begun+1, mix(g.digest, c.label.Signature+uint64(c.excess))
	c.mark = markOf(g.begun, g.nextDetail(0))
}

// markOf returns the mark of a member that has got to so many calls, from the claim.detail of the one after those.
func markOf(calls, detail uint64) board.Mark { return board.Mark(calls<<32 | detail>>32) }

func claimOf(rank int, label board.Label) claim {
	return claim{rank, packedSignature(label.Signature), label.Detail}
}

// checkAhead compares a call that begins with any claim that has come before it.
func (c *Call) checkAhead() {
	if first, heard := c.ahead[c.tag]; heard && !first.agrees(claimOf(c.Rank, c.label)) {
		c.Fail(disagreement(claimOf(c.Rank, c.label), first))
	}
	delete(c.ahead, c.tag)
}

// CheckMessage implements pml.SignatureChecker.
func (g *Group) CheckMessage(e pml.Envelope) {
	if theirs := (claim{int(e.Source), packedSignature(e.Signature), unknown}); g.compare(e.Tag, theirs) {
		g.revoke(e.Tag, fmt.Errorf("ranks %d and %d disagree on an earlier collective, which was %v on rank %[2]d",
			g.Rank, theirs.rank, theirs.signature.kind()))
	}
}

// CheckSignature implements pml.SignatureChecker. Unlike a message, a signature may cross the end of its call.
func (g *Group) CheckSignature(e pml.Envelope, detail uint64) {
	oldest, theirs := g.begun, claim{int(e.Source), packedSignature(e.Signature), detail}
	if g.current != nil {
		oldest = g.current.tag
	}
	switch ended := g.compare(e.Tag, theirs); {
	case ended && e.Tag+remembered >= oldest:
		g.mustAgree(e.Tag, claimOf(g.Rank, g.ended[e.Tag%remembered]), theirs)
	case e.Tag == g.begun: // this member may never begin it, if the two have counted differently
		g.mustAgree(e.Tag, claim{g.Rank, theirs.signature, g.nextDetail(uint32(detail))}, theirs)
	}
}

func (g *Group) mustAgree(tag uint64, a, b claim) {
	if !a.agrees(b) && g.Context.Revoked(tag) == nil {
		g.revoke(tag, disagreement(a, b))
	}
}

// compare checks a claim against the call that it is for. If that has succeeded already, it reports so instead.
func (g *Group) compare(tag uint64, theirs claim) (ended bool) {
	switch c := g.find(tag); {
	case c != nil:
		g.mustAgree(tag, claimOf(g.Rank, c.label), theirs)
	case g.Context.Revoked(tag) != nil:
	case tag < g.begun:
		return true
	default:
		g.recordAhead(tag, theirs)
	}
	return false
}

func (g *Group) recordAhead(tag uint64, theirs claim) {
	if g.ahead == nil {
		g.ahead = map[uint64]claim{}
	}
	first, heard := g.ahead[tag]
	if heard {
		g.mustAgree(tag, first, theirs)
	}
	if !heard || first.detail == unknown {
		g.ahead[tag] = theirs
	}
}

// disagreeOnPost fails a call that has found a member's post with another label.
func (c *Call) disagreeOnPost(rank int, theirs board.Label) {
	err := disagreement(claimOf(c.Rank, c.label), claimOf(rank, theirs))
	c.Fail(err)
	c.revoke(c.tag, err)
}

// A standing is a point in a group's progress. None is zero.
type standing struct {
	begun                          uint64
	pass, next, awaited, collected int
}

// isOnlyLate reports whether the board shows that the awaited member will come, or is another's to ask. Asking it all
// the same would connect a straggler to every rank of its host.
func (c *Call) isOnlyLate() bool {
	switch mark := c.board.Mark(c.awaited); mark {
	case board.Absent:
		children, _ := c.twoLevels.setupFamily()
		return !slices.Contains(children, c.awaited) // its parent waits for it too
	case board.Closed:
		return false
	case c.mark, markOf(c.tag, c.label.Detail):
		return true
	default:
		return int32(uint32(mark>>32)-uint32(c.tag)) < 0
	}
}

// Sweep implements pml.SignatureChecker. A call that waits sends its signature to a member that it waits for, which
// may have seen none, and asks to be told if that member closes the group.
func (g *Group) Sweep() {
	c := g.current
	if c == nil || !c.launched || c.err != nil {
		return
	}
	if c.awaited != nobody {
		// The post may be there, with the bell yet to be heard. A turn that still waits also asks for the next sweep.
		if g.advance() {
			g.Process.WakeTasks()
			return
		}
		if c.awaited != nobody && c.isOnlyLate() {
			return
		}
	}
	now := standing{c.tag + 1, c.pass, c.next, c.awaited, c.collected}
	if now == c.signatureSent {
		return
	}
	c.signatureSent = now
	rank := -1
	if c.awaited != nobody {
		rank = int(g.twoLevels.local[c.awaited])
		g.Context.Watch(g.Members[rank])
	} else if c.collected < len(c.pending) {
		rank = c.pending[c.collected].from
	}
	if rank >= 0 {
		g.Context.SendSignature(g.Members[rank], c.envelope(), c.label.Detail)
	}
}
