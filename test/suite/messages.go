package main

import (
	"context"
	"slices"

	"github.com/gorun-hpc/mpi"
)

// ring passes messages on both sides of every protocol's threshold, all under way at once.
func ring(c *check) {
	sizes := []int{0, 1, 100, 4096, 4100, 8700, 9000, 300_000, 1}
	var sends []mpi.Request
	for _, n := range sizes {
		sends = append(sends, mpi.Isend(c.world, values(c.rank+n, n), c.next(), 7))
	}
	for _, n := range sizes {
		got := make([]int64, slices.Max(sizes))
		status, err := mpi.Recv(c.ctx, c.world, got, c.previous(), 7)
		c.ok(err)
		c.equal(got[:status.Count], values(c.previous()+n, n))
	}
	c.ok(mpi.WaitAll(c.ctx, sends...))
}

func wildcards(c *check) {
	const each = 200
	if c.rank != 0 {
		for i := range each {
			c.ok(mpi.Send(c.ctx, c.world, []int{c.rank, i}, 0, i%3))
		}
		return
	}
	seen := make([]int, c.size)
	for range each * (c.size - 1) {
		var got [2]int
		status, err := mpi.Recv(c.ctx, c.world, got[:], mpi.AnySource, mpi.AnyTag)
		c.ok(err)
		i := seen[status.Source]
		c.that(got == [2]int{status.Source, i} && status.Tag == i%3, "message %d is %v, with %+v", i, got, status)
		seen[status.Source]++
	}
}

func truncation(c *check) {
	for _, n := range []int{10, 100_000} {
		send := mpi.Isend(c.world, values(c.rank, n), c.next(), 0)
		got := make([]int64, n/2)
		_, err := mpi.Recv(c.ctx, c.world, got, c.previous(), 0)
		c.fails(err, mpi.ErrTruncated)
		c.equal(got, values(c.previous(), n/2))
		c.ok(mpi.WaitAll(c.ctx, send))
	}
}

// cancellation withdraws a receive and a large send, neither of which may affect the next message.
func cancellation(c *check) {
	cancelled, cancel := context.WithCancel(c.ctx)
	cancel()
	got := make([]int64, 100_000)
	_, err := mpi.Irecv(c.world, got, c.previous(), 1).Wait(cancelled)
	c.fails(err, context.Canceled)
	_, err = mpi.Isend(c.world, values(99, len(got)), c.next(), 2).Wait(cancelled)
	c.fails(err, context.Canceled)
	c.ok(c.world.Barrier(c.ctx))

	send := mpi.Isend(c.world, values(c.rank, 3), c.next(), 1)
	status, err := mpi.Recv(c.ctx, c.world, got, c.previous(), mpi.AnyTag)
	c.ok(err)
	c.equal(got[:status.Count], values(c.previous(), 3))
	c.ok(mpi.WaitAll(c.ctx, send))
}

func collectives(c *check) {
	for _, n := range []int{1, 50_000} {
		root := c.size - 1
		got := values(c.rank, n)
		c.ok(mpi.Bcast(c.ctx, c.world, got, root))
		c.equal(got, values(root, n))

		sum := make([]int64, n)
		var all, column []int64
		for rank := range c.size {
			for i, v := range values(rank, n) {
				sum[i] += v
			}
			all = append(all, values(rank, n)...)
			column = append(column, values(rank, n*c.size)[n*c.rank:][:n]...)
		}
		c.ok(mpi.Allreduce(c.ctx, c.world, values(c.rank, n), got, mpi.Sum))
		c.equal(got, sum)

		got = make([]int64, n*c.size)
		c.ok(mpi.Allgather(c.ctx, c.world, values(c.rank, n), got))
		c.equal(got, all)
		c.ok(mpi.Alltoall(c.ctx, c.world, values(c.rank, n*c.size), got))
		c.equal(got, column)
	}
}
