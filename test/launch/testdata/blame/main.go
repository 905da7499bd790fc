//go:build linux

// Blame is a job in which one failure brings on others. Its first argument names the scenario.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

const victim = 2

// cues delivers the test's SIGUSR1.
var cues = make(chan os.Signal, 1)

func main() {
	signal.Notify(cues, syscall.SIGUSR1)
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		switch os.Args[1] {
		case "die":
			return die(ctx, world, os.Args[2])
		case "append":
			return appendUntilFailure(ctx, world)
		case "shrink":
			return shrink(ctx, world)
		}
		return exitOnFailure(ctx, world)
	})
}

// ready returns once every rank has heard from every other.
func ready(ctx context.Context, world *mpi.Comm) error {
	err := mpi.Alltoall(ctx, world, make([]byte, world.Size()<<16), make([]byte, world.Size()<<16))
	fmt.Println("ready", world.Rank(), os.Getpid())
	return err
}

// die ends the victim on cue. The others answer the error of their barrier, each in a way of its own.
func die(ctx context.Context, world *mpi.Comm, how string) error {
	err := ready(ctx, world)
	if world.Rank() != victim {
		if err == nil {
			err = world.Barrier(ctx)
		}
		switch world.Rank() {
		case 0:
			os.Exit(9)
		case 1:
			log.Fatal(err)
		}
		world.Abort(8, errors.New("no barrier"))
	}
	<-cues
	switch how {
	case "panic":
		panic("on purpose")
	case "deferred":
		panicAndClose(ctx, world)
	case "goroutine":
		go panic("on purpose")
	case "exit":
		os.Exit(1)
	case "signal":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "abort":
		world.Abort(1, errors.New("on purpose"))
	case "return":
		return errors.New("on purpose")
	}
	select {}
}

func panicAndClose(ctx context.Context, world *mpi.Comm) {
	defer world.Close(ctx)
	panic("on purpose")
}

func exitOnFailure(ctx context.Context, world *mpi.Comm) error {
	err := ready(ctx, world)
	for err == nil {
		err = world.Barrier(ctx)
	}
	os.Exit(9)
	return nil
}

// appendUntilFailure keeps the last rank's worker busy, and exits when that fails.
func appendUntilFailure(ctx context.Context, world *mpi.Comm) error {
	w, err := osc.Allocate[int](ctx, world, 1)
	for first := true; err == nil || errors.Is(err, osc.ErrFull); first = false {
		err = w.Append(ctx, []int{1}, world.Size()-1)
		if err == nil {
			err = w.Flush(ctx, world.Size()-1)
		}
		if first {
			fmt.Println("ready", world.Rank(), os.Getpid())
		}
	}
	if len(os.Args) > 2 {
		return printSurvivors(ctx, world, err)
	}
	os.Exit(9)
	return nil
}

// shrink waits for a message that never comes: rank 1 from rank 0, and every other rank from rank 1.
func shrink(ctx context.Context, world *mpi.Comm) error {
	err := ready(ctx, world)
	if err == nil {
		from := 1
		if world.Rank() == 1 {
			from = 0
		}
		_, err = mpi.Recv(ctx, world, []int{0}, from, 0)
	}
	return printSurvivors(ctx, world, err)
}

// printSurvivors answers err as the manual says: it shrinks until a collective succeeds.
func printSurvivors(ctx context.Context, world *mpi.Comm, err error) error {
	var members []int
	for c := world; errors.Is(err, mpi.ErrPeerFailed); {
		c, err = c.Shrink(ctx)
		if err == nil {
			members = make([]int, c.Size())
			err = mpi.Allgather(ctx, c, []int{world.Rank()}, members)
		}
	}
	if err == nil {
		fmt.Println("survivors", members)
	}
	return err
}
