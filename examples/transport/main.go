// Transport runs a window over a transport of its own, which can do nothing but send
// messages through Unix sockets. The library supplies put, get and atomics.
//
//	gorun -n 4 --btl self,socket --dpu off --stats ./examples/transport
//
// gorun's DPU worker does not have the transport, hence --dpu off.
package main

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		squares, err := gatherSquares(ctx, world)
		if err == nil && world.Rank() == world.Size()-1 {
			fmt.Println("squares:", squares)
		}
		return err
	})
}

// gatherSquares has each rank draw a ticket at rank 0 and put its square there, and returns them all.
func gatherSquares(ctx context.Context, world *mpi.Comm) ([]int64, error) {
	const counter, firstSquare = 0, 1
	win, err := osc.Allocate[int64](ctx, world, firstSquare+world.Size())
	if err != nil {
		return nil, err
	}
	ticket, err := win.FetchOp(ctx, 1, 0, counter, mpi.Sum)
	if err != nil {
		return nil, err
	}
	if err := win.Put(ctx, []int64{ticket * ticket}, 0, firstSquare+int(ticket)); err != nil {
		return nil, err
	}
	if err := win.Fence(ctx); err != nil {
		return nil, err
	}
	squares := make([]int64, world.Size())
	if err := win.Get(ctx, squares, 0, firstSquare); err != nil {
		return nil, err
	}
	return squares, win.Close(ctx)
}
