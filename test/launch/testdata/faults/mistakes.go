//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi"
)

func init() {
	scenarios["stuck-in-many-ways"] = stuckInManyWays
	scenarios["leave-messages"] = leaveMessages
	scenarios["two-roots"] = twoRoots
	scenarios["leave-early"] = leaveEarly
	scenarios["late"] = late
	scenarios["exit-in-close"] = exitInClose
}

func holdUp(mu *sync.Mutex) { mu.Lock() }

func stuckInManyWays(ctx context.Context, world *mpi.Comm) error {
	reversed := get(world.Split(ctx, 0, -world.Rank()))
	fmt.Println("ready", world.Rank(), os.Getpid())
	switch world.Rank() {
	case 0:
		return mpi.WaitAll(ctx, mpi.Irecv(world, []int{0}, 1, 1), mpi.Irecv(reversed, []int{0}, 0, 2))
	case 1:
		var mu sync.Mutex
		mu.Lock()
		go holdUp(&mu)
		_, _, err := mpi.WaitAny(ctx, []mpi.Request{mpi.Irecv(world, []int{0}, 0, 3), mpi.Irecv(world, []int{0}, 2, 4)})
		return err
	}
	time.Sleep(time.Hour)
	return nil
}

// late has all ranks but one wait in a barrier.
func late(ctx context.Context, world *mpi.Comm) error {
	must(world.Barrier(ctx))
	fmt.Println("ready", world.Rank(), os.Getpid())
	if world.Rank() == 40 {
		time.Sleep(time.Hour)
	}
	return world.Barrier(ctx)
}

// leaveMessages has each rank send its last message as it finishes, while others have finished already.
func leaveMessages(ctx context.Context, world *mpi.Comm) error {
	mpi.Irecv(world, []int64{0}, mpi.AnySource, 9)
	return mpi.Send(ctx, world, []int64{1, 2, 3}, (world.Rank()+1)%world.Size(), 5)
}

// twoRoots needs its ranks on one host, where no message can show the mistake before Close.
func twoRoots(ctx context.Context, world *mpi.Comm) error {
	must(world.Barrier(ctx))
	return mpi.Bcast(ctx, world, []int{1}, world.Rank())
}

// exitInClose has rank 1 exit with status 0 at a cue, while it waits in Close. The others wait for a cue of their own.
func exitInClose(_ context.Context, world *mpi.Comm) error {
	ready(world)
	if world.Rank() != 1 {
		<-cues
		return nil
	}
	go func() {
		<-cues
		os.Exit(0)
	}()
	return nil
}

// leaveEarly has rank 1 skip a Bcast because of an error of its own, which it reports late.
func leaveEarly(ctx context.Context, world *mpi.Comm) error {
	must(world.Barrier(ctx))
	if world.Rank() == 0 {
		return mpi.Bcast(ctx, world, []int{1}, 0)
	}
	if err := world.Close(ctx); err == nil {
		return errors.New("the mistake was missed")
	}
	time.Sleep(50 * time.Millisecond)
	os.Exit(7)
	return nil
}
