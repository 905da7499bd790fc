package coll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll/board"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/trace"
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
	// posts and reads count what goes through the board, and what is read by the keys there.
	posts, reads *trace.Count

	// begun counts the calls so far.
	begun uint64
	// current is the oldest that has not ended, and the only one that takes steps. queued holds the others, by tag.
	current *Call
	queued  pool.Queue[*Call]
	// advancing says that one is taking steps, and enlisted that the group is among the process's tasks.
	advancing, enlisted bool
	agreement

	// kept holds calls with their schedules, by a hash of their signatures. spare serves while one of those is in use.
	kept  [1 << keptBits]*Call
	spare pool.Pool[Call]
}

const (
	keptBits = 3
	// maxKept is the most steps, buffers and parts that a call keeps memory for once it has ended.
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
	c.ctx, c.reusable = ctx, false
	c.reset()
	c.begin(ctx)
	return c
}

func (g *Group) slotFor(sig *Signature) **Call {
	return &g.kept[(uint64(sig.Len)<<24+uint64(sig.Root)<<10+uint64(sig.Op)<<5+uint64(sig.Kind))*0x9e3779b97f4a7c15>>(64-keptBits)]
}

// newCall returns a call with a signature. It is reusable if it has the schedule of an earlier one.
func (g *Group) newCall(sig *Signature) *Call {
	slot := g.slotFor(sig)
	c := *slot
	switch {
	case c == nil:
		c = &Call{kept: true}
		*slot = c
	case c.inUse:
		c = g.spare.Get()
	}
	c.inUse = true
	if !c.reusable || !c.sig.equal(sig) {
		c.Group, c.sig, c.label.Signature, c.excess = g, *sig, uint64(sig.pack()), sig.excess()
		c.reusable, c.more, c.outgrowsCache, c.reducer = false, false, false, reducer{}
		c.buffers = slices.Grow(c.buffers[:0], fixedBuffers)[:fixedBuffers]
	}
	return c
}

// begin gives a call its number and its place in the queue.
func (c *Call) begin(ctx context.Context) {
	g := c.Group
	c.number()
	c.awaited = nobody
	if g.current == nil {
		g.current = c
	} else {
		newest := g.newest()
		g.queued.Push(c)
		if newest.request == nil {
			g.refuseConcurrent(newest, c)
		}
	}
	if r := g.Process.Engine.Trace; r != nil {
		c.traceBegin(r)
	}
	if err := g.Context.Revoked(c.tag); err != nil {
		c.err = err
	} else if !progress.Endless(ctx) {
		c.err = progress.Err(ctx)
	}
	if len(g.ahead) > 0 {
		c.checkAhead()
	}
}

// newest returns the latest call that has not ended, or nil.
func (g *Group) newest() *Call {
	if n := g.queued.Len(); n > 0 {
		return g.queued.Items()[n-1]
	}
	return g.current
}

// find returns the call with a tag, unless it has ended or not begun.
func (g *Group) find(tag uint64) *Call {
	if g.current != nil && g.current.tag == tag {
		return g.current
	}
	if i, found := g.placeInQueue(tag); found {
		return g.queued.Items()[i]
	}
	return nil
}

func (g *Group) placeInQueue(tag uint64) (i int, found bool) {
	return slices.BinarySearchFunc(g.queued.Items(), tag, func(c *Call, tag uint64) int { return cmp.Compare(c.tag, tag) })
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

// advance gives the oldest call a turn, and then any that become the oldest. It reports whether anything happened.
func (g *Group) advance() (moved bool) {
	if g.advancing { // a send that lacks credit polls
		return false
	}
	g.advancing = true
	for c := g.current; c != nil && c.launched; c = g.current {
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
	if g.queued.Len() > 0 {
		moved = g.finishFailed() || moved
	}
	g.advancing = false
	return moved
}

// finishFailed finishes the calls that have failed before their turn, so that none waits for an earlier one. A failure
// takes all later calls with it.
func (g *Group) finishFailed() (moved bool) {
	queued, first := g.queued.Items(), g.queued.Len()
	for ; first > 0; first-- {
		c := queued[first-1]
		if c.Fail(g.Context.Revoked(c.tag)); c.err == nil {
			break
		}
	}
	if first < len(queued) {
		queued[first].propagateFailure() // one revocation then covers them all
	}
	for i := len(queued) - 1; i >= first; i-- {
		if c := queued[i]; c.launched {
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
	t.enlisted = t.current != nil
	return moved, t.enlisted
}

func (t *task) Arm() bool {
	g := (*Group)(t)
	if g.advance() {
		return false
	}
	c := g.current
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
	g.remove(c)
	if err == nil {
		g.ended[c.tag%remembered] = c.label
	} else {
		g.ended[c.tag%remembered] = board.Label{}
		c.noteFailure()
		c.propagateFailure()
		c.err, c.reusable = nil, false
	}
	if c.span != nil {
		c.span.End()
		c.span = nil
	}
	if g.current == nil && g.Context.Revoked(g.begun) != nil {
		g.freeBoard()
	}
	if !c.launched { // or else a closed transport may not have let go of its memory
		c.recycle()
	}
	return err
}

func (g *Group) remove(c *Call) {
	switch {
	case g.queued.Len() == 0:
		g.current = nil
	case c == g.current:
		g.current = g.queued.Pop()
	default:
		i, _ := g.placeInQueue(c.tag)
		g.queued.Delete(i)
	}
}

// unbind lets go of the application's buffers.
func (c *Call) unbind() {
	for i, buffers := sendBuffer, c.buffers; i < len(buffers); i++ {
		buffers[i] = nil
	}
}

func (c *Call) recycle() {
	c.freeScratch()
	c.unbind()
	c.inUse, c.request, c.staging = false, nil, nil
	switch {
	case cap(c.steps)+cap(c.buffers)+cap(c.parts) > maxKept:
		*c = Call{kept: c.kept}
	case !c.kept:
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
	if !announced && !g.Context.Closed() {
		g.Context.RevokeAtOthers(tag, cause)
	}
}

// Close fails pending and later calls. The other members hear of a pending one, which they could not finish.
func (g *Group) Close() {
	for _, c := range g.queued.Items() {
		c.noteFailure()
	}
	if c := g.current; c != nil {
		c.noteFailure() // its caller may not run before the audit
		if cause := g.Context.Revoked(c.tag); cause != nil {
			g.revoke(c.tag, cause) // end would do this, but cannot once the context is closed
		} else {
			g.Context.RevokeAtOthers(c.tag, fmt.Errorf("%w: rank %d closed the communicator during %s", btl.ErrClosed, g.Rank, c.name()))
		}
	}
	g.Context.Close()
	g.advance()
	if g.current == nil {
		g.freeBoard()
	}
}

// freeBoard is for a group on which no call can succeed any more.
func (g *Group) freeBoard() {
	g.endSetup()
	if g.board != nil {
		if g.Context.Closed() { // all hear of a failure without asking, which would connect them to this member
			g.board.Show(board.Closed)
		}
		g.board.Close()
		g.board = nil
	}
}

// Broken returns why the next collective would fail at once, or nil.
func (g *Group) Broken() error { return g.Context.Revoked(g.begun) }
