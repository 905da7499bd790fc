//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// exercise connects every pair of ranks, and uses both kinds of window. A second argument gives their size in MiB.
func exercise(ctx context.Context, world *mpi.Comm) error {
	n, me, words := world.Size(), world.Rank(), 1<<15
	if len(os.Args) > 2 {
		words = get(strconv.Atoi(os.Args[2])) << 17
	}
	next, previous, mine := (me+1)%n, (me+n-1)%n, slices.Repeat([]int{me}, words)
	for _, w := range []*osc.Window[int]{get(osc.Allocate[int](ctx, world, words)), get(osc.Create(ctx, world, make([]int, words)))} {
		must(w.Put(ctx, mine, next, 0))
		must(w.Fence(ctx))
		must(w.Append(ctx, mine[:20_000], next))
		must(w.Fence(ctx))
		check(len(w.Appended()) == 20_000 && slices.Min(w.Local()) == previous && slices.Max(w.Local()) == previous, "the window is wrong")
		must(w.Get(ctx, mine, next, 0))
		must(w.Close(ctx))
	}
	get(mpi.Sendrecv(ctx, world, slices.Repeat([]int{me}, 10_000), next, 0, mine[:10_000], previous, 0))
	check(mine[9_999] == previous, "Sendrecv went wrong")
	all := make([]int, n*20_000)
	must(mpi.Alltoall(ctx, world, slices.Repeat([]int{me}, len(all)), all))
	check(slices.IsSorted(all) && all[len(all)-1] == n-1, "Alltoall went wrong")
	return nil
}

func exerciseOnCue(ctx context.Context, world *mpi.Comm) error {
	ready(world)
	<-cues
	return exercise(ctx, world)
}

func closeInUse(ctx context.Context, world *mpi.Comm) error {
	w, next := get(osc.Allocate[int](ctx, world, 1<<12)), (world.Rank()+1)%world.Size()
	local := w.Local()
	var started, users sync.WaitGroup
	for _, use := range []func([]int) error{
		func(b []int) error { return w.Put(ctx, b, next, 0) },
		func(b []int) error { return w.Get(ctx, b, next, 0) },
		func(b []int) error { return w.Accumulate(ctx, b, next, 0, mpi.Sum) },
		func(b []int) error { return w.Scatter(ctx, b[:1], next, []int{0}, mpi.Sum) },
	} {
		started.Add(1)
		users.Go(func() {
			buf := make([]int, len(local))
			must(use(buf))
			started.Done()
			err := repeat(func() error { return use(buf) })
			check(errors.Is(err, mpi.ErrClosed), "a closed window returned: %v", err)
		})
	}
	started.Wait()
	must(w.Close(ctx))
	users.Wait()
	check(slices.Max(local) == 0, "a closed window does not read as zeros")
	return nil
}

// leaks leaves a window open and a message unreceived, which closing the world has to clear up too.
func leaks() error {
	ctx := context.Background()
	held() // the runtime opens its poller once
	before := held()
	world := get(mpi.Init(ctx))
	must(exercise(ctx, world))
	w, next := get(osc.Allocate[int](ctx, world, 100)), (world.Rank()+1)%world.Size()
	must(errors.Join(w.Put(ctx, []int{1}, next, 0), w.Fence(ctx), mpi.Send(ctx, world, []int{1}, next, 0), world.Close(ctx)))
	if after := held(); !slices.Equal(before, after) {
		return fmt.Errorf("before Init: %q\nafter Close: %q", before, after)
	}
	return goleak.Find()
}

// held lists this process's descriptors and shared segments.
func held() (list []string) {
	for _, entry := range get(os.ReadDir("/proc/self/fd")) {
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			list = append(list, target)
		}
	}
	for line := range strings.Lines(string(get(os.ReadFile("/proc/self/maps")))) {
		if strings.Contains(line, "memfd:") {
			list = append(list, line)
		}
	}
	return list
}

// stuck leaves each of six ranks in another wait. The test looks up the lines that a description names.
func stuck(ctx context.Context, world *mpi.Comm) (err error) {
	w := get(osc.Allocate[int](ctx, world, 4))
	if world.Rank() == 0 {
		must(w.Lock(ctx, 0, osc.Exclusive))
	}
	must(world.Barrier(ctx))
	ready(world)
	switch world.Rank() {
	case 0:
		_, err = mpi.Recv(ctx, world, []int{0}, 1, 7)
	case 1:
		err = mpi.Send(ctx, world, make([]byte, 1<<20), 0, 8)
	case 2:
		err = mpi.Allreduce(ctx, world, []int{1}, []int{0}, mpi.Sum)
	case 3:
		err = w.Lock(ctx, 0, osc.Exclusive)
	case 4:
		err = w.WaitAppended(ctx, 3)
	default:
		err = w.Close(ctx)
	}
	return err
}
