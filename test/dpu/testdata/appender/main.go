// Appender appends to its neighbour for ever, and says "ready" once it has begun.
// With the argument "wait" it sleeps in WaitAppended instead.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		w, err := osc.Allocate[int64](ctx, world, 1<<20)
		if err != nil {
			return err
		}
		next := (world.Rank() + 1) % world.Size()
		step := func() error { return errors.Join(w.Append(ctx, []int64{1}, next), w.Flush(ctx, next)) }
		if err := errors.Join(step(), world.Barrier(ctx)); err != nil {
			return err
		}
		fmt.Println("ready")
		if len(os.Args) > 1 {
			return w.WaitAppended(ctx, 2)
		}
		for err == nil {
			time.Sleep(10 * time.Millisecond)
			err = step()
		}
		return err
	})
}
