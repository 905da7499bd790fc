// Hello greets from every rank, and adds up the ranks' numbers.
//
//	gorun -n 4 ./examples/hello
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/gorun-hpc/mpi"
)

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		host, err := os.Hostname()
		if err != nil {
			return err
		}
		fmt.Printf("hello from rank %d of %d on %s\n", world.Rank(), world.Size(), host)

		sum := []int{world.Rank()}
		if err := mpi.Allreduce(ctx, world, sum, sum, mpi.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println("the ranks add up to", sum[0])
		}
		return nil
	})
}
