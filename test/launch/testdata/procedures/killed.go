package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// large is a part's length. A put of that takes many messages.
const large = 2 << 20

// survive checks that the last rank's death frees the others' parts, and fails every use of its own.
func survive(ctx context.Context, world *mpi.Comm) error {
	w, err := osc.Allocate[int64](ctx, world, large, osc.Resident())
	if err != nil {
		return err
	}
	me, last := world.Rank(), world.Size()-1
	// A death fails the collectives that are under way, so the last rank waits until the others have left Allocate.
	if me == last {
		for from := range last {
			if _, err := mpi.Recv[int](ctx, world, nil, from, 0); err != nil {
				return err
			}
		}
		return die(ctx, w, last)
	}
	if err := mpi.Send[int](ctx, world, nil, last, 0); err != nil {
		return err
	}
	at, got := []int32{large - 1}, make([]int64, 1)
	for err == nil {
		err = count.Call(ctx, w, at, got, last)
	}
	for what, err := range map[string]error{
		"Call": err, "Icall": count.Icall(w, at, got, last).Wait(ctx), "Get": w.Get(ctx, got, last, 0), "Lock": w.Lock(ctx, last, osc.Shared),
		"Send": errors.Join(count.Send(ctx, w, at, last), w.Flush(ctx, last)),
	} {
		if !errors.Is(err, mpi.ErrPeerFailed) {
			return fmt.Errorf("%s to a dead rank gives the error %q", what, fmt.Sprint(err))
		}
	}
	err = errors.Join(w.Lock(ctx, me, osc.Exclusive), count.Call(ctx, w, at, got, me), w.Unlock(ctx, me))
	if err := errors.Join(err, equal("count", got, []int64{1})); err != nil {
		return err
	}
	fmt.Println("rank", me, "goes on")
	return nil
}

// die ends this rank while it keeps the others off their parts.
func die(ctx context.Context, w *window, others int) error {
	zeros := make([]int64, large-1)
	for to := range others {
		if *killed == "put" {
			w.Iput(zeros, to, 0)
		} else if err := w.Lock(ctx, to, osc.Exclusive); err != nil {
			return err
		}
	}
	return syscall.Kill(os.Getpid(), syscall.SIGKILL)
}
