package coll

import (
	"fmt"
	"math/bits"

	"github.com/gorun-hpc/mpi/internal/coll/board"
	"github.com/gorun-hpc/mpi/pml"
)

// This file finds members that disagree on a collective. A check at the time of receiving would come too late, because
// such members run different algorithms and may never receive from each other.

// remembered is how many signatures of ended calls a group keeps. A member cannot get that far ahead on a board.
const remembered = 2 * board.Depth

// agreement is what a group knows of its members' signatures.
type agreement struct {
	// digest covers the signatures of all calls so far. It lets a later post show a disagreement on one that nobody read.
	digest uint64
	// ended holds those of the latest calls that have succeeded, by tag.
	ended [remembered]packedSignature
	// ahead holds the first signature that has arrived for each collective that has not begun here.
	ahead map[uint64]claim
	// signatureSent is where the group stood when it last sent a signature.
	signatureSent standing
}

// Open starts checking the group's messages. The exported fields must be set.
func (g *Group) Open() { g.Context.SetChecker(g) }

func nextDigest(digest uint64, s packedSignature) uint64 {
	return (bits.RotateLeft64(digest, 5) + uint64(s) + 1) * 0x9e3779b97f4a7c15
}

// checkAhead compares the signature of a call that begins with any that has come before it.
func (c *Call) checkAhead() {
	if first, heard := c.ahead[c.tag]; heard && first.signature != c.signature {
		c.Fail(disagreement(claim{c.Rank, c.signature}, first))
	}
	delete(c.ahead, c.tag)
}

// CheckMessage implements pml.SignatureChecker.
func (g *Group) CheckMessage(e pml.Envelope) {
	if g.compare(e) {
		g.revoke(e.Tag, disagreementBefore(g.Rank, int(e.Source), fmt.Sprintf(", which was %v on rank %d", packedSignature(e.Signature).kind(), e.Source)))
	}
}

// CheckSignature implements pml.SignatureChecker. Unlike a message, a signature may cross the end of its call.
func (g *Group) CheckSignature(e pml.Envelope) {
	oldest, theirs := g.begun, claim{int(e.Source), packedSignature(e.Signature)}
	if c := g.current; c != nil {
		oldest = c.tag
	}
	if g.compare(e) && e.Tag+remembered >= oldest && g.ended[e.Tag%remembered] != theirs.signature {
		g.revoke(e.Tag, disagreement(claim{g.Rank, g.ended[e.Tag%remembered]}, theirs))
	}
}

// compare checks a signature against the call that it is for. If that has succeeded already, it reports so instead.
func (g *Group) compare(e pml.Envelope) (ended bool) {
	theirs := claim{int(e.Source), packedSignature(e.Signature)}
	c := g.current
	for c != nil && c.tag != e.Tag {
		if c = c.later; e.Tag >= g.begun {
			c = nil
		}
	}
	switch {
	case c != nil && c.signature == theirs.signature, g.Context.Revoked(e.Tag) != nil:
	case c != nil:
		g.revoke(e.Tag, disagreement(claim{g.Rank, c.signature}, theirs))
	case e.Tag < g.begun:
		return true
	default:
		g.recordAhead(e.Tag, theirs)
	}
	return false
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

// disagreeOnPost fails a call that has found a member's post with another label.
func (c *Call) disagreeOnPost(rank int, theirs board.Label) {
	err := disagreementBefore(c.Rank, rank, "")
	if theirs.History == c.history {
		err = disagreement(claim{c.Rank, c.signature}, claim{rank, packedSignature(theirs.Signature)})
	}
	c.Fail(err)
	c.revoke(c.tag, err)
}

func disagreementBefore(a, b int, detail string) error {
	return fmt.Errorf("ranks %d and %d disagree on an earlier collective%s", a, b, detail)
}

// A standing is a point in a group's progress. None is zero.
type standing struct {
	begun                          uint64
	pass, next, awaited, collected int
}

// Sweep implements pml.SignatureChecker. A call that waits sends its signature to a member that it waits for, which
// may have seen none, and asks to be told if that member closes the group.
func (g *Group) Sweep() {
	c := g.current
	if c == nil || !c.launched || c.err != nil {
		return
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
		g.Context.SendSignature(g.Members[rank], c.envelope())
	}
}
