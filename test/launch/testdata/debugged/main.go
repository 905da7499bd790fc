// Debugged sums the ranks' numbers. With an argument, rank 1 also has a data race.
package main

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/gorun-hpc/mpi"
)

//go:noinline
func step(ctx context.Context, world *mpi.Comm) error {
	sum := []int{world.Rank()}
	if err := mpi.Allreduce(ctx, world, sum, sum, mpi.Sum); err != nil {
		return err
	}
	fmt.Println("sum", sum[0])
	return nil
}

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if len(os.Args) > 1 && world.Rank() == 1 {
			var both sync.WaitGroup
			shared := 0
			both.Go(func() { shared++ })
			shared++
			both.Wait()
		}
		return step(ctx, world)
	})
}
