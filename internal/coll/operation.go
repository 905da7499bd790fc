package coll

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

// An Operation is a collective on slices, with this member's arguments.
type Operation struct {
	Signature
	// Send and Recv are the buffers. A Bcast has only Recv. Sends or Recvs takes the place of one that is in blocks of any
	// lengths.
	Send, Recv   []byte
	Sends, Recvs raw.Rows
	// Misuse, if not nil, says what is wrong with the arguments. The call still begins and ends as a collective, so that
	// the other members hear of the failure.
	Misuse error
}

// Check records the first misuse.
func (op *Operation) Check(misuse error) {
	if misuse != nil && op.Misuse == nil {
		op.Misuse = misuse
	}
}

// planners has the algorithm of each kind of Operation.
var planners = [kindCount]func(c *Call, pass int) (more bool){
	KindBarrier: once(Barrier),
	KindBcast:   once(func(c *Call) { c.bcast(c.whole(recvBuffer), c.sig.Root) }),

	KindReduce: (*Call).planReduce, KindAllreduce: (*Call).planAllreduce,
	KindReduceScatter: (*Call).planReduceScatter, KindReduceScatterv: (*Call).planReduceScatter,
	KindScan: (*Call).planScan, KindExscan: (*Call).planScan,

	KindGather:     once(func(c *Call) { c.gather(c.whole(sendBuffer), c.recvs, c.sig.Root) }),
	KindGatherv:    once(func(c *Call) { c.gatherv(c.whole(sendBuffer), c.recvs, c.sig.Root) }),
	KindScatter:    once(func(c *Call) { c.scatter(c.sends, c.whole(recvBuffer), c.sig.Root) }),
	KindScatterv:   once(func(c *Call) { c.scatterv(c.sends, c.whole(recvBuffer), c.sig.Root) }),
	KindAllgather:  once(func(c *Call) { c.allgather(c.whole(sendBuffer), c.recvs) }),
	KindAllgatherv: once(func(c *Call) { c.allgather(c.whole(sendBuffer), c.recvs) }),
	KindAlltoall:   once(func(c *Call) { c.alltoall(c.sends, c.recvs) }),
	KindAlltoallv:  once(func(c *Call) { c.alltoallv(c.sends, c.recvs) }),
}

func once(plan func(*Call)) func(*Call, int) bool {
	return func(c *Call, _ int) bool {
		plan(c)
		return false
	}
}

// Run runs an operation. A reduction must have an Op that has a kernel.
func (g *Group) Run(ctx context.Context, op *Operation) error {
	c := *g.slotFor(&op.Signature)
	if c == nil || !c.repeats(ctx, op) {
		c = g.prepare(ctx, op, false)
	} else if c.tryAtOnce() {
		return nil
	}
	if c.err == nil {
		c.run(ctx, nil)
	}
	return c.end()
}

// repeats and tryAtOnce are a short way through prepare, run and end. A member that gets ahead in a series of small
// collectives on one host never waits, and those three would take longer than its steps.
//
// repeats reports whether op is sure to begin well and to need just the schedule that c has, and if so binds its buffers.
func (c *Call) repeats(ctx context.Context, op *Operation) bool {
	g := c.Group
	if !c.reusable || c.sendsMessages || c.scratchSize > inlineScratch || !c.sig.equal(&op.Signature) || op.Misuse != nil ||
		g.current != nil || len(g.ahead) > 0 || g.Process.Engine.Trace != nil || g.Context.Revoked(g.begun) != nil ||
		!progress.Endless(ctx) && progress.Err(ctx) != nil || device.Any() && op.onDevice() {
		return false
	}
	if op.Kind.hasRows() {
		if !c.bindAgain(op) {
			return false
		}
	} else if op.Kind >= KindGather && raw.Overlap(op.Send, op.Recv) {
		return false
	}
	c.buffers[sendBuffer], c.buffers[recvBuffer] = op.Send, op.Recv
	return true
}

// tryAtOnce begins the call, and ends it too if none of its steps has to wait.
func (c *Call) tryAtOnce() bool {
	g := c.Group
	c.number()
	c.next, c.done, c.budget = 0, 0, turnBytes
	if !c.takeSteps() {
		c.inUse, g.current = true, c
		return false
	}
	g.ended[c.tag%remembered] = c.label
	c.unbind()
	if g.board != nil {
		g.board.Show(c.mark)
		g.board.Flush()
	}
	return true
}

var errInterrupted = errors.New("the application's function did not return")

// RunFunc runs a reduction whose kernel calls the application's function. That runs on the caller's goroutine, without
// the lock. If it panics, the collective fails.
func (g *Group) RunFunc(ctx context.Context, op *Operation, function datatype.Kernel) (err error) {
	c, returned := g.prepare(ctx, op, false), false
	defer func() {
		if !returned {
			c.Fail(errInterrupted)
			c.run(ctx, nil) // which ends its transfers
		}
		err = c.end()
	}()
	if c.err == nil {
		c.run(ctx, function)
	}
	returned = true
	return nil
}

// Start starts an operation, which polling then advances. The request's error does not name it.
func (g *Group) Start(op *Operation) *pml.Request {
	c := g.prepare(context.Background(), op, true)
	request, forwards := c.request, c.forwards || c.more || c != g.current
	c.launched = true
	g.advance()
	if request.Done() {
		return request
	}
	g.enlist()
	// Watching costs a caller that waits at once. It pays if other members cannot finish without a further step here.
	if forwards {
		g.Process.Engine.Watch()
	}
	g.Process.Engine.WatchSoon()
	return request
}

// prepare begins a call, binds its buffers and plans its first pass, unless it has failed by then.
func (g *Group) prepare(ctx context.Context, op *Operation, nonblocking bool) *Call {
	c := g.newCall(&op.Signature)
	if nonblocking {
		c.request = g.Context.Compound(c)
		g.Context.Issue(c.request, pml.CollectiveRequest, pml.NoPeer, 0, int(op.Kind), 0)
	}
	c.begin(ctx)
	if op.Misuse != nil {
		c.Refuse(op.Misuse)
	}
	if c.err != nil {
		return c
	}
	c.buffers[sendBuffer], c.buffers[recvBuffer] = op.Send, op.Recv
	if device.Any() && op.onDevice() {
		c.beginStaging()
		c.reusable = false
	}
	if !c.reusable {
		c.configure(op)
	}
	if op.Kind.hasRows() && (!c.reusable || !c.bindAgain(op)) {
		c.bindBlocks(op)
	}
	planned := c.reusable
	c.reusable = true
	if (!planned || raw.Overlap(op.Send, op.Recv)) && c.err == nil {
		c.moveOwnBlock()
	}
	switch {
	case c.err != nil:
	case planned:
		c.rewind()
	default:
		if c.staging != nil {
			c.findPools()
		}
		c.pass = 0
		total, _ := c.recvs.measure(c.Size())
		c.outgrowsCache = max(total, len(op.Recv)) > raw.MaxCached
		c.planPass()
	}
	return c
}

// configure sets what the planners read, as far as the signature fixes it.
func (c *Call) configure(op *Operation) {
	c.planner = planners[op.Kind]
	c.sends, c.recvs = equalBlocks(c.whole(sendBuffer), c.Size()), equalBlocks(c.whole(recvBuffer), c.Size())
	switch t := op.Type; {
	case !op.Kind.reduces():
	case op.Op == 0:
		c.reducer = reducer{unit: t.Size, userDefined: true}
	default:
		c.reducer = reducer{kernel: t.Kernel(op.Op), unit: t.Kind.Size(), anyOrder: t.Kind.Integer() || t.Kind == datatype.Bool}
		if op.Kind != KindReduceScatterv {
			c.kernel = t.KernelFor(op.Op, len(op.Send))
		}
	}
}
