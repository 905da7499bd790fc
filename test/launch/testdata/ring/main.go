// Ring appends to the next rank's window and prints what it got from the previous one.
// With the argument "spin" it then sits in barriers for ever; with "deadlock", in a
// receive; with "fail", rank 1 returns an error; with "abort", the last rank aborts with 7.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if err := pass(ctx, world); err != nil || len(os.Args) == 1 {
			return err
		}
		fmt.Println("ready", world.Rank(), os.Getpid())
		if slices.Contains(os.Args, "deadlock") {
			_, err := mpi.Recv(ctx, world, make([]int, 1), 1-world.Rank(), 42)
			return err
		}
		if slices.Contains(os.Args, "fail") && world.Rank() == 1 {
			return errors.New("out of luck")
		}
		if slices.Contains(os.Args, "abort") {
			if world.Rank() == world.Size()-1 {
				world.Abort(7, nil)
			}
			return nil
		}
		if slices.Contains(os.Args, "misuse") && world.Rank() == 1 {
			// The others hear of the misuse, and fail, before this rank does.
			err := mpi.Bcast(ctx, world, []int{1}, 99)
			_, _ = mpi.Recv[int](ctx, world, nil, 0, 0)
			return err
		}
		for {
			if err := world.Barrier(ctx); err != nil {
				return err
			}
		}
	})
}

func pass(ctx context.Context, world *mpi.Comm) error {
	w, err := osc.Allocate[int](ctx, world, 1)
	if err != nil {
		return err
	}
	if err := w.Append(ctx, []int{world.Rank()}, (world.Rank()+1)%world.Size()); err != nil {
		return err
	}
	if err := w.Fence(ctx); err != nil {
		return err
	}
	fmt.Println(world.Rank(), "got", w.Appended())
	return w.Close(ctx)
}
