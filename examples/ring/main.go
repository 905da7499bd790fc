// Ring passes a token around all ranks, each of which adds its number.
//
//	gorun -n 4 ./examples/ring [-laps N]
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/gorun-hpc/mpi"
)

// A token has no pointers, so it travels as it lies in memory.
type token struct{ Hops, Sum int }

const tag = 0

func main() {
	laps := flag.Uint("laps", 10, "how often the token goes round")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		t := make([]token, 1)
		for range *laps {
			if err := lap(ctx, world, t); err != nil {
				return err
			}
		}
		if world.Rank() == 0 {
			fmt.Printf("hops=%d sum=%d\n", t[0].Hops, t[0].Sum)
		}
		return nil
	})
}

// lap takes the token from rank 0 through all the others, and back.
func lap(ctx context.Context, world *mpi.Comm, t []token) error {
	rank, size := world.Rank(), world.Size()
	next, previous := (rank+1)%size, (rank+size-1)%size
	if rank != 0 {
		if _, err := mpi.Recv(ctx, world, t, previous, tag); err != nil {
			return err
		}
	}
	t[0].Hops++
	t[0].Sum += rank
	if err := mpi.Send(ctx, world, t, next, tag); err != nil || rank != 0 {
		return err
	}
	_, err := mpi.Recv(ctx, world, t, previous, tag)
	return err
}
