//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

const (
	rankMode = "rank"
	// A working job goes through rounds for ever. A closing one makes one, and
	// then rank 0 keeps the others waiting in Close. Neither can succeed.
	working, closing = "working", "closing"
	// wrong marks an error that no other rank's death explains.
	wrong = "WRONG"
)

func runRank(kind string) {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		err := round(ctx, world)
		for err == nil && kind == working {
			err = round(ctx, world)
		}
		if err == nil && world.Rank() == 0 {
			_, err = mpi.Recv(ctx, world, []int{0}, mpi.AnySource, 0)
		}
		// After a death, a window that one survivor has may be missing on another.
		if errors.Is(err, mpi.ErrClosed) && errors.Is(world.Barrier(ctx), mpi.ErrPeerFailed) {
			return nil
		}
		// The job must fail even if the survivors exit with status 0.
		if err == nil || errors.Is(err, mpi.ErrPeerFailed) {
			return nil
		}
		return fmt.Errorf("%s: %w", wrong, err)
	})
}

func round(ctx context.Context, world *mpi.Comm) error {
	const words = 12_000
	n, me := world.Size(), world.Rank()
	all := make([]int, n*words)
	if err := mpi.Alltoall(ctx, world, slices.Repeat([]int{me + 1}, len(all)), all); err != nil {
		return err
	}
	for i, got := range all {
		if got != i/words+1 {
			return fmt.Errorf("element %d of an exchange is %d", i, got)
		}
	}
	w, err := osc.Allocate[int](ctx, world, n*(words+1)+1)
	if err != nil {
		return err
	}
	counter, count := w.Len(0)-1, []int{0}
	for rank := range n {
		if err := errors.Join(w.Append(ctx, all[me*words:][:words], rank), w.Append(ctx, []int{-me - 1}, rank)); err != nil {
			return err
		}
		if err := w.Lock(ctx, rank, osc.Exclusive); err != nil {
			return err
		}
		err := w.Get(ctx, count, rank, counter)
		if err := errors.Join(err, w.Put(ctx, []int{count[0] + 1}, rank, counter), w.Unlock(ctx, rank)); err != nil {
			return err
		}
	}
	if err := w.Fence(ctx); err != nil {
		return err
	}
	sum := 0
	for _, v := range w.Appended() {
		sum += v
	}
	if len(w.Appended()) != counter || sum != (words-1)*n*(n+1)/2 || w.Local()[counter] != n {
		return fmt.Errorf("%d elements that sum to %d were appended, and the counter is %d", len(w.Appended()), sum, w.Local()[counter])
	}
	return w.Close(ctx)
}
