// Computes is a job whose rank 1 computes, without ever calling the library, until rank 0 has changed its window.
package main

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		win, err := osc.Allocate[uint64](ctx, world, 1)
		if err != nil {
			return err
		}
		if world.Rank() == 1 {
			fmt.Println(runtime.GOMAXPROCS(0)-runtime.NumCPU(), "spare")
			for flag := &win.Local()[0]; atomic.LoadUint64(flag) < 2; {
				atomic.CompareAndSwapUint64(flag, 0, 1)
			}
		}
		for was := uint64(0); world.Rank() == 0 && was != 1; {
			if was, err = win.CompareSwap(ctx, 1, 2, 1, 0); err != nil {
				return err
			}
		}
		return win.Close(ctx)
	})
}
