package coll

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll/board"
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
	// Bell is the process's. Without it, which must then be so on all members, the group uses only messages.
	Bell *board.Bell

	// These are nil until first needed.
	twoLevels, oneLevel *layout
	board               *board.Board
	boardSetup

	// begun counts the calls so far.
	begun uint64
	// calls holds those that have not ended, oldest first. Only the oldest takes steps.
	calls pool.Queue[*Call]
	// advancing says that one is taking steps, and enlisted that the group is among the process's tasks.
	advancing, enlisted bool
	// anyFailed says that a call other than the oldest may have failed.
	anyFailed bool
	agreement

	// revocationSent says that the other members have been sent a revocation of the tags from revocationFrom on.
	revocationSent bool
	revocationFrom uint64

	// planned holds calls that have ended, by a hash of their signatures, and spare the ones that it has no room for.
	planned [1 << plannedBits]*Call
	spare   pool.Pool[Call]
}

const (
	plannedBits = 3
	// maxKept is the most steps or buffers that a call keeps memory for once it has ended.
	maxKept = 4096
)

// Announced marks a failure that every member hears of from the launcher, so that none needs to pass it on.
type Announced struct{ Err error }

func (a Announced) Error() string { return a.Err.Error() }
func (a Announced) Unwrap() error { return a.Err }

// Size returns the number of members.
func (g *Group) Size() int { return len(g.Members) }

// after returns the member that lies distance places after this one on the ring; |distance| is at most Size.
func (g *Group) after(distance int) int {
	switch rank := g.Rank + distance; {
	case rank < 0:
		return rank + g.Size()
	case rank >= g.Size():
		return rank - g.Size()
	default:
		return rank
	}
}

// Begin starts this member's next collective, as a blocking call whose steps the caller plans. Every Begin is followed
// by End, even for a call that is misused.
func (g *Group) Begin(ctx context.Context, sig Signature) *Call {
	c := g.newCall(&sig)
	c.reusable = false
	c.reset()
	c.begin(ctx)
	return c
}

func (g *Group) plannedFor(signature packedSignature) **Call {
	return &g.planned[uint64(signature)*0x9e3779b97f4a7c15>>(64-plannedBits)]
}

// newCall returns a call with a signature. It is reusable if it has the schedule of an earlier one.
func (g *Group) newCall(sig *Signature) *Call {
	signature := sig.pack()
	slot := g.plannedFor(signature)
	c := *slot
	*slot = nil
	if c == nil {
		c = g.spare.Get()
	}
	if c.sig != *sig || !c.reusable {
		c.Group, c.sig, c.signature, c.reusable, c.more, c.reducer = g, *sig, signature, false, false, reducer{}
		c.buffers = slices.Grow(c.buffers[:0], fixedBuffers)[:fixedBuffers]
	}
	return c
}

func (c *Call) begin(ctx context.Context) {
	g := c.Group
	c.ctx, c.tag = ctx, g.begun
	g.begun++
	if earlier := g.calls.Items(); len(earlier) > 0 && earlier[len(earlier)-1].request == nil {
		g.refuseConcurrent(earlier[len(earlier)-1], c)
	}
	g.calls.Push(c)
	if r := g.Process.Engine.Trace; r != nil {
		c.traceBegin(r)
	}
	c.err = g.Context.Revoked(c.tag)
	if c.err == nil && !progress.Endless(ctx) {
		c.err = progress.Err(ctx)
	}
	c.declare()
}

// refuseConcurrent fails a blocking call and one that is begun during it. Another member may have begun the two in the
// opposite order.
func (g *Group) refuseConcurrent(first, second *Call) {
	if g.Context.Revoked(first.tag) != nil {
		return
	}
	err := fmt.Errorf("rank %d began %s while %s was under way on the same communicator: give each goroutine a Dup of its own",
		g.Rank, second.name(), first.name())
	first.Fail(err)
	g.revoke(first.tag, err)
}

// current returns the oldest call that has not ended, or nil.
func (g *Group) current() *Call {
	if g.calls.Len() == 0 {
		return nil
	}
	return *g.calls.Front()
}

// advance gives the oldest call a turn, and then any that become the oldest. It reports whether anything happened.
func (g *Group) advance() (moved bool) {
	if g.advancing { // a send that lacks credit polls
		return false
	}
	g.advancing = true
	for c := g.current(); c != nil && c.launched; c = g.current() {
		if c.turn() {
			moved = true
		}
		if c.launched {
			if c.awaitsCaller() {
				c.signal.Broadcast()
			}
			break
		}
		c.finish()
	}
	if g.calls.Len() > 1 {
		moved = g.finishFailed() || moved
	}
	g.advancing = false
	return moved
}

// finishFailed finishes the calls that have failed before their turn, so that none waits for an earlier one. A failure
// takes all later calls with it.
func (g *Group) finishFailed() (moved bool) {
	queued := g.calls.Items()[1:]
	if last := queued[len(queued)-1]; !g.anyFailed && last.err == nil && g.Context.Revoked(last.tag) == nil {
		return false
	}
	g.anyFailed = false
	for _, c := range slices.Clone(queued) {
		if c.Fail(g.Context.Revoked(c.tag)); c.err != nil && c.launched {
			c.launched, moved = false, true
			c.finish()
		}
	}
	return moved
}

// finish hands a call whose schedule is over to its caller.
func (c *Call) finish() {
	if request := c.request; request != nil {
		request.Finish(c.end())
	} else {
		c.signal.Broadcast()
	}
}

// enlist has polling advance the group.
func (g *Group) enlist() {
	if !g.enlisted {
		g.enlisted = true
		g.Process.AddTask((*task)(g))
	}
}

// A task is a group in the role of a bml.Task.
type task Group

func (t *task) Advance() (moved, more bool) {
	moved = (*Group)(t).advance()
	t.enlisted = t.calls.Len() > 0
	return moved, t.enlisted
}

func (t *task) Arm() bool {
	g := (*Group)(t)
	if g.advance() {
		return false
	}
	c := g.current()
	if c == nil || !c.launched || c.awaited == nobody || c.err != nil {
		return true
	}
	g.board.Arm(c.awaited)
	awaited := c.awaited
	return !g.advance() && c.awaited == awaited
}

// end takes the call off its group's queue, and returns its error after telling the other members.
func (c *Call) end() error {
	g, err := c.Group, c.err
	if c == g.current() {
		g.calls.Pop()
	} else {
		g.calls.DeleteFunc(func(other *Call) bool { return other == c })
	}
	c.remember()
	if err != nil {
		c.propagateFailure()
	}
	if c.span != nil {
		c.span.End()
		c.span = nil
	}
	if g.calls.Len() == 0 && g.Context.Revoked(g.begun) != nil {
		g.freeBoard()
	}
	if !c.launched { // or else a closed transport may not have let go of it
		c.recycle()
	}
	return err
}

func (c *Call) recycle() {
	c.freeScratch()
	clear(c.buffers)
	c.buffers, c.allocator, c.reusable = c.buffers[:fixedBuffers], nil, c.reusable && c.err == nil
	c.sends.table, c.recvs.table = nil, nil
	c.ctx, c.err, c.request = nil, nil, nil
	if max(cap(c.steps), cap(c.buffers), cap(c.parts)) > maxKept {
		return
	}
	if slot := c.plannedFor(c.signature); *slot == nil {
		*slot = c
	} else {
		c.spare.Put(c)
	}
}

func (c *Call) propagateFailure() {
	cause := c.Context.Revoked(c.tag)
	if cause == nil {
		cause = fmt.Errorf("%s failed on rank %d, and with it the communicator's collectives: %w", c.name(), c.Rank, c.err)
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
	if c := g.current(); c != nil {
		if cause := g.Context.Revoked(c.tag); cause != nil {
			g.revoke(c.tag, cause) // end would do this, but cannot once the context is closed
		} else {
			g.revokeAtOthers(c.tag, fmt.Errorf("%w: rank %d closed the communicator during %s", btl.ErrClosed, g.Rank, c.name()))
		}
	}
	g.Context.Close()
	g.advance()
	if g.calls.Len() == 0 {
		g.freeBoard()
	}
}

// freeBoard is for a group on which no call can succeed any more.
func (g *Group) freeBoard() {
	g.endSetup()
	if g.board != nil {
		g.board.Close()
		g.board = nil
	}
}

// Broken returns why the next collective would fail at once, or nil.
func (g *Group) Broken() error { return g.Context.Revoked(g.begun) }
