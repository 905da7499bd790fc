//go:build linux

package main

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// viewNeighbours has each rank map the window of rank 0, which computes on every P until all have written to it.
func viewNeighbours(ctx context.Context, world *mpi.Comm) error {
	w := get(osc.Allocate[int64](ctx, world, 1))
	if world.Rank() == 0 {
		var spinners sync.WaitGroup
		for range runtime.GOMAXPROCS(0) {
			spinners.Go(func() {
				count := &w.Local()[0]
				for written := int64(0); written < int64(world.Size()-1); {
					written = atomic.LoadInt64(count)
				}
			})
		}
		spinners.Wait()
	} else {
		atomic.AddInt64(&get(w.View(0))[0], 1)
	}
	must(w.Fence(ctx))
	for rank := range world.Size() {
		get(w.View(rank))
	}
	must(w.Close(ctx))
	return exercise(ctx, world)
}

// denyLater passes large messages round a ring, and has the kernel deny single copy after the first.
func denyLater(ctx context.Context, world *mpi.Comm) error {
	n, me := world.Size(), world.Rank()
	next, previous := (me+1)%n, (me+n-1)%n
	for round := range 3 {
		got := make([]int, 300_000)
		sending := mpi.Isend(world, slices.Repeat([]int{round*n + me}, len(got)), next, 0)
		get(mpi.Recv(ctx, world, got, previous, 0))
		get(sending.Wait(ctx))
		check(slices.Min(got) == round*n+previous && slices.Max(got) == round*n+previous, "message %d is wrong", round)
		deny(unix.SYS_PROCESS_VM_READV)
	}
	return nil
}
