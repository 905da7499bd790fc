package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll/board"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// A Call is one collective on one member. It keeps its first error, after which it takes no more steps.
type Call struct {
	*Group
	sig Signature
	// label has sig packed, and the claim.detail that excess is a part of.
	label  board.Label
	excess uint32
	// mark is what the board shows of a member whose latest call to take steps is this one.
	mark board.Mark
	tag  uint64
	err  error

	// kept says that the call is one of Group.kept, and inUse that it has not ended.
	kept, inUse bool

	// ctx is that of a call from Begin.
	ctx context.Context
	// The caller of a blocking call waits for signal. A nonblocking one has a request instead, and no span.
	span    *trace.Span
	signal  progress.Signal
	request *pml.Request

	// buffers holds what the spans refer to. sends and recvs are blocks of them.
	buffers      [][]byte
	sends, recvs blocks
	// allocator serves doReceiveAny.
	allocator func(size int) []byte
	reducer

	// planner plans the pass of the given number, and reports whether more follow.
	planner func(c *Call, pass int) (more bool)
	pass    int
	more    bool
	// reusable says that the schedule is all that the next call with this signature needs, if any rows of its own lie
	// where rows says.
	reusable bool
	rows     []extent
	// outgrowsCache says that the result is too large to stay in the caches, so that copies to it had better go past them.
	outgrowsCache bool
	// parts and offsets are memory for planning.
	parts   []span
	offsets []int
	schedule
	execution
}

// A reducer says how a call combines data. Operands stay in rank order, so the operation must be associative but need
// not commute.
type reducer struct {
	// kernel is nil if userDefined.
	kernel datatype.Kernel
	// unit is the size in bytes of the smallest part that can be combined.
	unit int
	// anyOrder says that no order of the operands changes the result.
	anyOrder, userDefined bool
}

// Number returns how many collectives the group has begun before this one.
func (c *Call) Number() uint64 { return c.tag }

// Fail records an error, unless there is one already or err is nil.
func (c *Call) Fail(err error) {
	if err != nil && c.err == nil {
		c.err = err
	}
}

// Refuse fails a call whose arguments are wrong. That error replaces any that Begin has found, except that of a closed
// group.
func (c *Call) Refuse(misuse error) {
	if !c.Context.Closed() {
		c.err = misuse
	}
}

// OK reports whether nothing has failed so far.
func (c *Call) OK() bool { return c.err == nil }

// Err returns the call's error so far.
func (c *Call) Err() error { return c.err }

// bind adds a buffer to the call's, until it ends.
func (c *Call) bind(buf []byte) span {
	c.buffers = append(c.buffers, buf)
	return c.whole(len(c.buffers) - 1)
}

// bindRows adds a buffer for each member, or none if this member has no rows.
func (c *Call) bindRows(rows raw.Rows) blocks {
	first := len(c.buffers)
	for i := range rows.Len() {
		c.buffers = append(c.buffers, rows.At(i))
	}
	return blocks{span{buffer: first}, c.buffers[first:]}
}

func (c *Call) whole(buffer int) span { return span{buffer, 0, len(c.buffers[buffer])} }

// ReceiveInto plans the receipt of a message of any size into what allocate returns. A schedule may have one such step.
func (c *Call) ReceiveInto(from int, allocate func(size int) []byte) {
	c.allocator = allocate
	c.add(step{action: doReceiveAny, peer: int32(from)})
}

func (c *Call) planPass() {
	c.reset()
	c.more = c.planner(c, c.pass)
	if c.staging != nil {
		c.stagePass()
	}
	c.pass++
	c.reusable = c.reusable && !c.more
	c.rewind()
}

// Wait runs the steps that have been planned since the last Wait, and reports whether the call is still good.
func (c *Call) Wait() bool {
	if len(c.steps) > 0 && c.err == nil {
		c.rewind()
		c.run(c.ctx, nil)
	}
	c.reset()
	return c.err == nil
}

// run takes a blocking call through its schedule. function is the kernel of a userDefined reduction. It is a parameter
// because storing it would make every application's function escape to the heap.
func (c *Call) run(ctx context.Context, function datatype.Kernel) {
	for c.launched = true; ; {
		c.advance()
		switch {
		case !c.launched:
			return
		case c.awaitsCaller():
			s := &c.steps[c.next]
			dst, left, right := c.bytes(s.dst), c.bytes(s.left), c.bytes(s.right)
			c.launched = false // so that nothing ends the call, or frees its memory, meanwhile
			c.unlocked(func() { function(dst, left, right) })
			c.launched = true
			c.next++
			continue
		}
		c.enlist()
		err := c.Process.Engine.Wait(ctx, &c.signal, c)
		switch {
		case !c.launched:
			return
		case errors.Is(err, btl.ErrClosed) && c.err != nil:
			return // the transports have closed, and with them the transfers
		case err != nil:
			c.Fail(err)
			ctx = context.Background()
		}
	}
}

// awaitsCaller reports whether the next step calls the application's function, which only run can do.
func (c *Call) awaitsCaller() bool {
	return c.userDefined && c.err == nil && c.next < len(c.steps) && c.steps[c.next].action == doCombine && c == c.current
}

// unlocked runs f without the process's lock.
func (c *Call) unlocked(f func()) {
	if r := c.Process.Engine.Trace; r != nil {
		defer r.Wait(&c.sig).End()
	}
	c.Process.Engine.Unlock()
	defer c.Process.Engine.Lock()
	f()
}

// End runs what has been planned, and returns the call's error. If there is one, the collective fails on the other
// members too.
func (c *Call) End() error {
	c.Wait()
	c.ctx, c.allocator = nil, nil
	return c.end()
}

// Cancel implements pml.Operation.
func (c *Call) Cancel(cause error) {
	c.Fail(cause)
	if c != c.current {
		c.propagateFailure() // which marks it, and all after it, for finishFailed
	}
	c.advance()
}

// String says what the call waits for.
func (c *Call) String() string {
	switch earlier := c.current; {
	case earlier != c && earlier != nil:
		return fmt.Sprintf("%s behind %v", c.name(), earlier)
	case c.awaited != nobody && c.launched:
		return c.needing(c.Members[c.twoLevels.local[c.awaited]])
	case c.collected < len(c.pending):
		return c.needing(c.pending[c.collected].request.Peer())
	case c.staging.copying():
		return fmt.Sprintf("a device's copy for %s, call %d on %s", c.name(), c.tag, c.Context)
	}
	return fmt.Sprintf("%s, call %d on %s", c.name(), c.tag, c.Context)
}

func (c *Call) needing(peer btl.PeerID) string {
	return fmt.Sprintf("%s's part in %s, call %d on %s", c.Context.PeerName(peer), c.name(), c.tag, c.Context)
}

// name returns that of the application's call.
func (c *Call) name() string {
	if c.request != nil {
		return c.sig.Kind.Nonblocking()
	}
	return c.sig.String()
}

func (c *Call) envelope() pml.Envelope {
	return pml.Envelope{Source: int32(c.Rank), Tag: c.tag, Signature: c.label.Signature}
}

func (c *Call) pattern(from int) pml.Pattern { return pml.Pattern{Source: int32(from), Tag: c.tag} }

func (c *Call) wrongLength(sender, sent, expected int) error {
	unit, name := 1, "bytes"
	if c.sig.Type != nil {
		unit, name = c.sig.Type.Size, "elements"
	}
	return fmt.Errorf("ranks %d and %d disagree on the length: %d %s were sent where %d were expected",
		sender, c.Rank, sent/unit, name, expected/unit)
}
