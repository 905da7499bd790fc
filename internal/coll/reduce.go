package coll

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/datatype"
)

// Allreduce begins, runs and ends an allreduce of n elements with an operation that has a kernel. Programs repeat this
// collective most, so it has a path of its own, which reuses the signature of the previous call if it can.
func (g *Group) Allreduce(ctx context.Context, t *datatype.Type, op datatype.Op, n int, send, recv []byte) error {
	c := g.calls.Get()
	if s := &c.sig; s.Kind != KindAllreduce || s.Type != t || s.Op != op || s.Len != n {
		*s = Signature{Kind: KindAllreduce, Type: t, Op: op, Len: n}
		c.signature = s.pack()
	}
	g.begin(ctx, c)
	if teams := &g.formed; teams.alone && len(send) <= min(reducePiece, smallTotal) {
		teams.recursiveDoublingSmall(c, send, recv)
	} else if c.OK() {
		Allreduce(c, Builtin(t, op), send, recv)
	}
	return c.End()
}

// Allreduce stores the reduction of all members' send in every recv, which may be send itself.
// The order of operations depends only on the size and the number of members, and is the same on all.
func Allreduce(c *Call, r Reducer, send, recv []byte) {
	// For two members, exchanging the whole buffer moves no more data than a reduce-scatter and an allgather would.
	if c.Size() <= 2 || c.small(len(send)) {
		allreduceTeams(c, r, send, recv)
		return
	}
	in := func(rank int) []byte { return Share(send, r.Unit, c.Size(), rank) }
	out := func(rank int) []byte { return Share(recv, r.Unit, c.Size(), rank) }
	reduceScatterPairwise(c, r, in, out(c.Rank))
	ring(c, maxSegment, out)
}

// join combines this member's partial result with that of another, in rank order.
func (c *Call) join(r Reducer, dst, mine, theirs []byte, other int) {
	if other < c.Rank {
		mine, theirs = theirs, mine
	}
	c.combine(r, dst, mine, theirs)
}

// Reduce is Allreduce with a result at the root only.
func Reduce(c *Call, r Reducer, send, recv []byte, root int) {
	if c.small(len(send)) || c.Size() == 1 {
		reduceTree(c, r, send, recv, root)
		return
	}
	in := func(rank int) []byte { return Share(send, r.Unit, c.Size(), rank) }
	r = c.withPieceSize(r, len(in(0)))
	p := newPairwise(c, r, len(in(0)))
	result := c.borrow(p.segment)
	for offset := 0; offset < len(in(0)) && c.OK(); offset += p.segment {
		mine := result[:len(part(in(c.Rank), offset, p.segment))]
		p.reduce(c, r, in, offset, mine)
		Gatherv(c, mine, func(rank int) []byte { return part(Share(recv, r.Unit, c.Size(), rank), offset, p.segment) }, root)
	}
}

func reduceTree(c *Call, r Reducer, send, recv []byte, root int) {
	t := tree{c.Size(), root}
	mine, reach := send, t.reach(c.Rank)
	var theirs []byte
	if reach > 1 {
		theirs = c.borrow(len(send))
		if c.Rank != root {
			recv = c.borrow(len(send))
		}
	}
	for width := 1; width < reach; width *= 2 {
		if child, exists := t.child(c.Rank, width); exists {
			c.Receive(child, theirs)
			c.Wait()
			c.join(r, recv, mine, theirs, child)
			mine = recv
		}
	}
	if c.Rank == root {
		c.copy(recv, mine)
	} else {
		c.Send(t.parent(c.Rank), mine)
		c.Wait()
	}
}

// ReduceScatter stores the reduction of all members' i-th block in member i's recv, which may be that block.
func ReduceScatter(c *Call, r Reducer, send Blocks, recv []byte) {
	total, _ := c.measure(send)
	if !c.small(total) {
		reduceScatterPairwise(c, r, send, recv)
		return
	}
	all := c.borrow(total)
	free, mine := all, all
	for rank := range c.Members {
		if rank == c.Rank {
			mine = free[:len(recv)]
		}
		free = c.copy(free, send(rank))
	}
	allreduceTeams(c, r, all, all)
	c.copy(recv, mine)
}

func reduceScatterPairwise(c *Call, r Reducer, send Blocks, recv []byte) {
	_, largest := c.measure(send)
	r = c.withPieceSize(r, largest)
	p := newPairwise(c, r, largest)
	for offset := 0; offset < largest && c.OK(); offset += p.segment {
		p.reduce(c, r, send, offset, part(recv, offset, p.segment))
	}
}

// pairwise is a reduce-scatter in which each block goes straight to its owner, a segment
// at a time. A ring would move as little, but would not keep the operands in rank order.
type pairwise struct {
	segment int
	// upper gathers the contributions of the higher ranks.
	theirs, upper []byte
}

func newPairwise(c *Call, r Reducer, largest int) pairwise {
	segment := min(r.segment(), largest)
	return pairwise{segment, c.borrow(segment), c.borrow(segment)}
}

// reduce reduces the segment at offset of every block, and leaves this member's in dst. The contributions come first
// from the lower ranks and then from the higher ones, each in descending order, so each new one is the left operand.
func (p pairwise) reduce(c *Call, r Reducer, send Blocks, offset int, dst []byte) {
	n := c.Size()
	lower, theirs, upper := part(send(c.Rank), offset, p.segment), p.theirs[:len(dst)], p.upper[:len(dst)]
	for distance := 1; distance < n; distance++ {
		from, to := c.after(-distance), c.after(distance)
		out := part(send(to), offset, p.segment)
		switch {
		case from < c.Rank:
			c.swap(r, to, out, &fold{from, dst, lower, true}, theirs)
			lower = dst
		case from < n-1:
			c.swap(r, to, out, &fold{from, upper, upper, true}, theirs)
		case from == c.Rank+1:
			c.swap(r, to, out, &fold{from, dst, lower, false}, theirs)
			lower = dst
		default:
			c.swapPlain(r, to, out, from, upper)
		}
	}
	if c.Rank < n-2 {
		c.combine(r, dst, lower, upper)
	} else {
		c.copy(dst, lower)
	}
}
