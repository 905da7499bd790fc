package coll

import (
	"context"
	"errors"
	"slices"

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
	if !c.reusable {
		c.configure(op)
	}
	c.bindBlocks(op)
	if c.reusable {
		c.rewind()
	} else {
		c.pass, c.reusable = 0, true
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

// bindBlocks binds the blocks of a collective that has any. It has the schedule planned again if their shape is new.
func (c *Call) bindBlocks(op *Operation) {
	isRoot := c.Rank == op.Root
	switch op.Kind {
	case KindGatherv, KindAllgatherv:
		c.recvs = c.bindRows(op.Recvs)
	case KindScatterv, KindReduceScatterv:
		c.sends = c.bindRows(op.Sends)
	case KindAlltoallv:
		c.sends, c.recvs = c.bindRows(op.Sends), c.bindRows(op.Recvs)
	case KindGather, KindAllgather, KindScatter, KindAlltoall:
	default:
		return
	}
	c.shape.start()
	for _, buf := range c.buffers[sendBuffer:] {
		c.shape.add(len(buf))
	}
	switch op.Kind {
	case KindGather, KindGatherv, KindAllgather, KindAllgatherv:
		if isRoot || op.Kind >= KindAllgather {
			c.moveOwnBlock()
		}
	case KindScatter, KindScatterv:
		c.overlapping = isRoot && c.misplaced(recvBuffer, &c.sends)
		c.shape.addFlag(c.overlapping)
	case KindAlltoall:
		c.shape.addFlag(same(op.Send, op.Recv))
	case KindAlltoallv:
		for rank, block := range c.sends.table {
			c.shape.addFlag(same(block, c.recvs.table[rank]))
		}
	default:
	}
	c.reusable = c.reusable && !c.shape.changed
}

// misplaced reports whether a buffer overlaps some blocks, and is not this member's own.
func (c *Call) misplaced(buffer int, b *blocks) bool {
	buf := c.buffers[buffer]
	if same(buf, c.bytes(b.at(c.Rank))) {
		return false
	}
	if b.table == nil {
		return raw.Overlap(buf, c.buffers[b.first.buffer])
	}
	return slices.ContainsFunc(b.table, func(block []byte) bool { return raw.Overlap(buf, block) })
}

// moveOwnBlock copies a gather's send to this member's block at once, if it lies where other blocks would overwrite it.
func (c *Call) moveOwnBlock() {
	if c.misplaced(sendBuffer, &c.recvs) {
		own := c.bytes(c.recvs.at(c.Rank))
		copy(own, c.buffers[sendBuffer])
		c.buffers[sendBuffer] = own
	}
}

// A shape is what a schedule depends on besides the signature: the lengths of blocks, and which are in place.
// Calls with the same signature give equally many numbers.
type shape struct {
	numbers []int
	count   int
	// changed says that a number since start differs from that of the call before.
	changed bool
}

func (s *shape) start() { s.count, s.changed = 0, false }

func (s *shape) add(n int) {
	if s.count == len(s.numbers) {
		s.numbers, s.changed = append(s.numbers, n), true
	} else if s.numbers[s.count] != n {
		s.numbers[s.count], s.changed = n, true
	}
	s.count++
}

func (s *shape) addFlag(set bool) {
	if set {
		s.add(1)
	} else {
		s.add(0)
	}
}
