// Crowd runs an Allreduce and a window on any number of ranks, and checks their results. Rank 0 then prints "ok" and the
// size, and on a second line what the ranks have cost. With the argument "dense", every pair exchanges a message first.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		me, n := world.Rank(), world.Size()
		if slices.Contains(os.Args, "dense") {
			if err := meetAll(ctx, world); err != nil {
				return err
			}
		}
		sum := []int{me}
		if err := mpi.Allreduce(ctx, world, sum, sum, mpi.Sum); err != nil || sum[0] != n*(n-1)/2 {
			return errors.Join(err, fmt.Errorf("the ranks sum to %d", sum[0]))
		}
		began, before := time.Now(), cpuTime()
		w, err := osc.Allocate[int](ctx, world, 2)
		if err != nil {
			return err
		}
		took, used := []time.Duration{time.Since(began)}, []time.Duration{cpuTime() - before}
		if err := errors.Join(w.Append(ctx, []int{me}, (me+1)%n), w.Put(ctx, []int{me}, (me+n/2)%n, 1), w.Fence(ctx)); err != nil {
			return err
		}
		if want := []int{(me + n - 1) % n, (me + n - n/2) % n}; !slices.Equal(w.Local(), want) {
			return fmt.Errorf("the window holds %v, not %v", w.Local(), want)
		}
		open, _ := os.ReadDir("/dev/fd")
		files := []int{len(open)}
		err = errors.Join(w.Close(ctx), mpi.Allreduce(ctx, world, took, took, mpi.Max),
			mpi.Allreduce(ctx, world, used, used, mpi.Sum), mpi.Allreduce(ctx, world, files, files, mpi.Max))
		if me == 0 && err == nil {
			fmt.Printf("ok %d\n%d descriptors at most; the first window took %v, and %v of the ranks' CPU time\n", n, files[0], took[0], used[0])
		}
		return err
	})
}

func meetAll(ctx context.Context, world *mpi.Comm) error {
	for other := range world.Size() {
		if err := mpi.Send(ctx, world, []int{0}, other, 0); err != nil {
			return err
		}
	}
	for other := range world.Size() {
		if _, err := mpi.Recv(ctx, world, []int{0}, other, 0); err != nil {
			return err
		}
	}
	return nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
