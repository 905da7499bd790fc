package coll

import (
	"context"
	"errors"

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
	c := g.prepare(ctx, op, false)
	if c.err == nil {
		c.run(nil)
	}
	return c.end()
}

var errInterrupted = errors.New("the application's function did not return")

// RunFunc runs a reduction whose kernel calls the application's function. That runs on the caller's goroutine, without
// the lock. If it panics, the collective fails.
func (g *Group) RunFunc(ctx context.Context, op *Operation, function datatype.Kernel) (err error) {
	c, returned := g.prepare(ctx, op, false), false
	defer func() {
		if !returned {
			c.Fail(errInterrupted)
			c.run(nil) // which ends its transfers
		}
		err = c.end()
	}()
	if c.err == nil {
		c.run(function)
	}
	returned = true
	return nil
}

// Start starts an operation, which polling then advances. The request's error does not name it.
func (g *Group) Start(op *Operation) *pml.Request {
	c := g.prepare(context.Background(), op, true)
	request, forwards := c.request, c.forwards || c.more || c != g.current()
	c.launched = true
	g.anyFailed = g.anyFailed || c.err != nil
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
	}
	c.begin(ctx)
	if op.Misuse != nil {
		c.Refuse(op.Misuse)
	}
	if c.err != nil {
		return c
	}
	c.buffers[sendBuffer], c.buffers[recvBuffer] = op.Send, op.Recv
	planned := c.reusable
	if !planned {
		c.configure(op)
	}
	if kind := c.sig.Kind; kind == KindAllgather || kind == KindAllgatherv || (kind == KindGather || kind == KindGatherv) && c.Rank == c.sig.Root {
		c.moveOwnBlock(c.recvs)
	}
	if planned {
		c.rewind()
	} else {
		c.planPass()
	}
	return c
}

// configure sets what the planners read.
func (c *Call) configure(op *Operation) {
	c.planner, c.pass, c.reusable = planners[op.Kind], 0, true
	c.sends, c.recvs = equalBlocks(c.whole(sendBuffer), c.Size()), equalBlocks(c.whole(recvBuffer), c.Size())
	switch op.Kind {
	case KindGatherv, KindAllgatherv:
		c.recvs, c.reusable = c.bindRows(op.Recvs), false
	case KindScatterv, KindReduceScatterv:
		c.sends, c.reusable = c.bindRows(op.Sends), false
	case KindAlltoallv:
		c.sends, c.recvs = c.bindRows(op.Sends), c.bindRows(op.Recvs)
	default:
	}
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
