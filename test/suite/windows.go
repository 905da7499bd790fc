package main

import (
	"slices"
	"sync/atomic"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

type window = osc.Window[int64]

// bothKinds runs a case with allocated windows, and with windows over the caller's slices.
func bothKinds(f func(c *check, open func(n int) *window)) func(*check) {
	return func(c *check) {
		must := func(w *window, err error) *window {
			c.ok(err)
			return w
		}
		f(c, func(n int) *window { return must(osc.Allocate[int64](c.ctx, c.world, n)) })
		f(c, func(n int) *window { return must(osc.Create(c.ctx, c.world, make([]int64, n))) })
	}
}

// uneven gives every third rank nothing, and the others sizes of their own.
func uneven(c *check, open func(int) *window) {
	size := func(rank int) int { return (rank + 2) % 3 * (40_000 + rank) }
	w := open(size(c.rank))
	c.equal(w.Local(), make([]int64, size(c.rank)))
	c.ok(w.Fence(c.ctx))
	c.ok(w.Put(c.ctx, values(c.next(), size(c.next())), c.next(), 0))
	c.ok(w.Fence(c.ctx))
	c.equal(w.Local(), values(c.rank, size(c.rank)))
	for rank := range c.size {
		got := make([]int64, size(rank))
		c.ok(w.Get(c.ctx, got, rank, 0))
		c.equal(got, values(rank, size(rank)))
	}
	c.ok(w.Close(c.ctx))
	c.ok(open(0).Close(c.ctx))
}

// tickets checks that fetch-and-add hands out every number exactly once.
func tickets(c *check, open func(int) *window) {
	const each = 300
	w := open(1)
	mine := make([]int64, each)
	for i := range mine {
		var err error
		mine[i], err = w.FetchOp(c.ctx, 1, c.size-1, 0, mpi.Sum)
		c.ok(err)
	}
	c.that(slices.IsSorted(mine), "one rank's tickets went down")
	all, want := make([]int64, each*c.size), make([]int64, each*c.size)
	c.ok(mpi.Allgather(c.ctx, c.world, mine, all))
	slices.Sort(all)
	for i := range want {
		want[i] = int64(i)
	}
	c.equal(all, want)
	c.ok(w.Close(c.ctx))
}

// mixedAtomics adds to one element by every means, from neighbours, other hosts and the worker.
func mixedAtomics(c *check, open func(int) *window) {
	const rounds = 100
	w := open(1)
	ones, zeros := slices.Repeat([]int64{1}, 50), make([]int, 50)
	for range rounds {
		c.ok(w.Scatter(c.ctx, ones, 0, zeros, mpi.Sum))
		c.ok(w.Accumulate(c.ctx, ones[:1], 0, 0, mpi.Sum))
		seen, err := w.FetchOp(c.ctx, 1, 0, 0, mpi.Sum)
		for expected := int64(-1); err == nil && seen != expected; {
			expected = seen
			seen, err = w.CompareSwap(c.ctx, expected, expected+1, 0, 0)
		}
		c.ok(err)
	}
	c.ok(w.Fence(c.ctx))
	if c.rank == 0 {
		c.equal(w.Local(), []int64{int64(c.size * rounds * (len(ones) + 3))})
	}
	c.ok(w.Close(c.ctx))
}

func outOfRange(c *check, open func(int) *window) {
	w := open(4)
	two := []int64{1, 2}
	c.fails(w.Put(c.ctx, two, c.next(), 3), osc.ErrRange)
	c.fails(w.Put(c.ctx, two, c.next(), -1), osc.ErrRange)
	c.fails(w.Get(c.ctx, two, c.next(), 3), osc.ErrRange)
	c.fails(w.Accumulate(c.ctx, two, c.next(), 3, mpi.Sum), osc.ErrRange)
	c.fails(w.Scatter(c.ctx, two, c.next(), []int{0, 4}, mpi.Replace), osc.ErrRange)
	_, err := w.FetchOp(c.ctx, 1, c.next(), 4, mpi.Sum)
	c.fails(err, osc.ErrRange)
	c.fails(w.WaitAppended(c.ctx, 5), osc.ErrRange)
	c.ok(w.Fence(c.ctx))
	c.equal(w.Local(), make([]int64, 4))
	c.ok(w.Close(c.ctx))
}

// busyTarget has rank 0 compute, with no call to the library, until the others' operations have all finished.
// If any of them needed its help, the job would hang.
func busyTarget(c *check) {
	const log, done = 0, 1 << 10
	w, err := osc.Allocate[int64](c.ctx, c.world, 2*done)
	c.ok(err)
	if c.rank == 0 {
		for flag := &w.Local()[done]; atomic.LoadInt64(flag) < int64(c.size-1); {
			continue
		}
	} else {
		at, got := done+3*c.rank, make([]int64, 3)
		c.ok(w.Put(c.ctx, []int64{11}, 0, at))
		c.ok(w.Accumulate(c.ctx, []int64{12}, 0, at+1, mpi.Sum))
		c.ok(w.Scatter(c.ctx, []int64{13}, 0, []int{at + 2}, mpi.Max))
		c.ok(w.Append(c.ctx, []int64{14}, 0))
		c.ok(w.Flush(c.ctx, 0))
		c.ok(w.Get(c.ctx, got, 0, at))
		c.equal(got, []int64{11, 12, 13})
		c.ok(w.Get(c.ctx, got[:1], 0, log))
		c.equal(got[:1], []int64{14})
		_, err = w.FetchOp(c.ctx, 1, 0, done, mpi.Sum)
		c.ok(err)
	}
	c.ok(w.Close(c.ctx))
}
