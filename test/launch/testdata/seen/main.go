// Seen does a known amount of everything that --stats and --trace show. Its argument, if any, says what follows.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func main() {
	var opts []mpi.Option
	then := append(os.Args, "")[1]
	if then == "misspell" {
		opts = append(opts, mpi.Setting("GORUN_SPUN", "1ms"))
	}
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if err := errors.Join(messages(ctx, world), windows(ctx, world)); err != nil {
			return err
		}
		switch then {
		case "compute":
			compute()
		case "goroutines":
			return goroutines(ctx, world)
		case "flood":
			return flood(ctx, world)
		case "differ":
			signal.Ignore(syscall.SIGTERM) // so that every rank gets to its error
			_ = world.Barrier(ctx)         // it fails here if a rank that is through has ended already
			return fmt.Errorf("error number %d", min(world.Rank(), 1))
		case "hang", "fail", "panic":
			return hang(ctx, world, then)
		}
		return nil
	}, opts...)
}

// messages sends the next rank 24 bytes, and has rank 0 send the last a MiB.
func messages(ctx context.Context, world *mpi.Comm) error {
	rank, size := world.Rank(), world.Size()
	err := mpi.Send(ctx, world, make([]int64, 3), (rank+1)%size, 7)
	_, recvErr := mpi.Recv(ctx, world, make([]int64, 5), mpi.AnySource, 7)
	var largeErr error
	switch {
	case size == 1:
	case rank == 0:
		largeErr = mpi.Send(ctx, world, make([]byte, 1<<20), size-1, 8)
	case rank == size-1:
		_, largeErr = mpi.Irecv(world, make([]byte, 1<<20), 0, 8).Wait(ctx)
	}
	return errors.Join(err, recvErr, largeErr, mpi.Bcast(ctx, world, make([]int64, 4), size-1))
}

// windows has each rank put to and get from the previous rank, append to the next, and scatter to rank 0.
func windows(ctx context.Context, world *mpi.Comm) error {
	w, err := osc.Allocate[int64](ctx, world, 100)
	if err != nil {
		return err
	}
	next, previous := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
	return errors.Join(
		w.Lock(ctx, previous, osc.Exclusive),
		w.Put(ctx, make([]int64, 2), previous, 50),
		w.Get(ctx, make([]int64, 3), previous, 60),
		w.Unlock(ctx, previous),
		w.Append(ctx, make([]int64, 2), next),
		w.Append(ctx, make([]int64, 2), next),
		w.Append(ctx, make([]int64, 2), next),
		w.Flush(ctx, next),
		w.Scatter(ctx, make([]int64, 4), 0, []int{90, 92, 94, 96}, mpi.Sum),
		w.Fence(ctx),
		w.Close(ctx),
	)
}

// compute uses 100 ms of CPU time, however busy the machine is.
func compute() {
	for used := time.Duration(0); used < 100*time.Millisecond; {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		used = time.Duration(usage.Utime.Nano())
	}
}

func goroutines(ctx context.Context, world *mpi.Comm) error {
	var all sync.WaitGroup
	errs := make([]error, 4)
	for i := range errs {
		own, err := world.Dup(ctx)
		if err != nil {
			return err
		}
		all.Go(func() {
			data := make([]int64, 1<<13)
			for range 20 {
				errs[i] = errors.Join(errs[i], mpi.Allreduce(ctx, own, data, data, mpi.Sum))
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// flood records two million events with the tag 9.
func flood(ctx context.Context, world *mpi.Comm) error {
	for range 1_000_000 {
		if _, err := mpi.Sendrecv[byte](ctx, world, nil, world.Rank(), 9, nil, world.Rank(), 9); err != nil {
			return err
		}
	}
	fmt.Println("flooded")
	return nil
}

// hang has rank 1 fail or panic, if it is to, and the others wait for it.
func hang(ctx context.Context, world *mpi.Comm, how string) error {
	fmt.Println("ready", world.Rank(), os.Getpid())
	switch {
	case world.Rank() == 1 && how == "fail":
		return errors.New("out of luck")
	case world.Rank() == 1 && how == "panic":
		panic("out of luck")
	}
	_, err := mpi.Recv[byte](ctx, world, nil, 1, 42)
	return err
}
