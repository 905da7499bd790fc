package main

import (
	"errors"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/osc"
)

const recordCount = 2000

// record is the i-th of an origin's records. It names both, and a few are larger than any message.
func record(origin, i int) []int64 {
	n := 2 + i%17
	if i%500 == 250 {
		n = 5000 * (1 + i/500)
	}
	r := values(origin*recordCount+i, n)
	r[0], r[1] = int64(origin), int64(i)
	return r
}

// inOrder checks that r starts with its origin's next record, and returns that record's length.
func (c *check) inOrder(r []int64, seen []int) int {
	origin := int(r[0])
	c.that(origin >= 0 && origin < c.size, "a record starts with %d", origin)
	want := record(origin, seen[origin])
	c.equal(r[:min(len(r), len(want))], want)
	seen[origin]++
	return len(want)
}

func (c *check) allSeen(seen []int) {
	for origin, n := range seen {
		c.that(n == recordCount, "%d records of rank %d arrived, not %d", n, origin, recordCount)
	}
}

// appends has every rank append to every rank at once, into windows that fit exactly.
func appends(c *check, open func(int) *window) {
	total := 0
	for i := range recordCount {
		total += c.size * len(record(0, i))
	}
	w := open(total)
	for i := range recordCount {
		for rank := range c.size {
			c.ok(w.Append(c.ctx, record(c.rank, i), rank))
		}
	}
	// Reading while the others still append shows that the tail never covers part of a record.
	seen := make([]int, c.size)
	for read := 0; read < total; {
		c.ok(w.WaitAppended(c.ctx, read+1))
		for log := w.Appended(); read < len(log); {
			read += c.inOrder(log[read:], seen)
		}
	}
	c.allSeen(seen)
	c.ok(w.Close(c.ctx))
}

func full(c *check, open func(int) *window) {
	w := open(10)
	// The last would fit, but follows one that did not.
	records := [][]int64{values(0, 4), values(1, 4), values(2, 4), values(3, 1)}
	for _, r := range records {
		c.ok(w.Append(c.ctx, r, c.next()))
	}
	err := w.Fence(c.ctx)
	c.fails(err, osc.ErrFull)
	counts, _ := errors.AsType[*osc.FullError](err)
	c.that(*counts == osc.FullError{Rank: c.next(), Stored: 2, Dropped: 2}, "got %+v", *counts)
	c.equal(w.Appended(), append(values(0, 4), values(1, 4)...))

	c.ok(w.ResetAppended(c.ctx))
	c.ok(w.Fence(c.ctx))
	for _, r := range records[counts.Stored:] {
		c.ok(w.Append(c.ctx, r, c.next()))
	}
	c.ok(w.Fence(c.ctx))
	c.equal(w.Appended(), append(values(2, 4), values(3, 1)...))
	c.ok(w.Close(c.ctx))
}

// unprompted issues work and then only watches memory: with no further call, the work has to go out by itself.
func unprompted(c *check, open func(int) *window) {
	w := open(2)
	c.ok(w.Append(c.ctx, []int64{1}, c.next()))
	c.ok(w.Put(c.ctx, []int64{1}, c.next(), 1))
	for local := w.Local(); atomic.LoadInt64(&local[0]) == 0 || atomic.LoadInt64(&local[1]) == 0; {
		continue
	}
	c.ok(w.Close(c.ctx))
}

// queue streams far more than the queue holds.
func queue(c *check) {
	seen := make([]int, c.size)
	q, err := osc.NewQueue(c.ctx, c.world, func(_ *osc.Queue[int64], r []int64) error {
		c.that(c.inOrder(r, seen) == len(r), "a record of %d elements is too long", len(r))
		return nil
	}, osc.QueueSize(64<<10))
	c.ok(err)
	for i := range recordCount {
		for rank := range c.size {
			c.ok(q.Push(c.ctx, record(c.rank, i), rank))
		}
	}
	c.ok(q.Drain(c.ctx))
	c.allSeen(seen)
	c.ok(q.Close(c.ctx))
}
