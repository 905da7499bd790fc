package dpu_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
)

// Rank 0 offers a log, and every rank appends to it. The output is that of a world of one.
func ExampleConn_Append() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		w, err := world.Worker(ctx)
		if err != nil {
			return err
		}
		word, log := make([]uint64, 1), make([]byte, 1<<10)
		o := make([]offer, 1)
		if world.Rank() == 0 {
			if o[0], err = offerLog(ctx, w, world.Size(), word, log); err != nil {
				return err
			}
		}
		if err := mpi.Bcast(ctx, world, o, 0); err != nil {
			return err
		}

		conn, err := w.Connect(0, o[0].Client)
		if err != nil {
			return err
		}
		if err := conn.Append(ctx, fmt.Appendf(nil, "rank %d was here\n", world.Rank()), o[0].Tail, 0); err != nil {
			return err
		}
		if err := errors.Join(conn.Flush(ctx), world.Barrier(ctx)); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("%s", log[:atomic.LoadUint64(&word[0])-o[0].Start])
		}
		return w.Close(ctx)
	})
	// Output: rank 0 was here
}

// An offer is what an initiator needs to know of a log.
type offer struct {
	Client, Start uint64
	Tail          dpu.Tail
}

// offerLog admits all ranks to log, whose tail is word[0].
func offerLog(ctx context.Context, w *dpu.Worker, ranks int, word []uint64, log []byte) (o offer, err error) {
	client, err := w.NewClient(ctx)
	if err != nil {
		return o, err
	}
	for rank := range ranks {
		if _, err := client.CreateQueue(ctx, w.RankAddress(rank)); err != nil {
			return o, err
		}
	}
	pointer, err := dpu.Register(ctx, client, word)
	if err != nil {
		return o, err
	}
	data, err := dpu.Register(ctx, client, log)
	if err != nil {
		return o, err
	}
	atomic.StoreUint64(&word[0], data.Address)
	tail := dpu.Tail{Address: pointer.Address, PointerKey: pointer.Key, DataKey: data.Key}
	return offer{Client: client.ID(), Start: data.Address, Tail: tail}, nil
}

// The workers pass numbers round a ring. A receive names no source, so the tag is the sender's rank.
func ExampleIsend() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		w, err := world.Worker(ctx)
		if err != nil {
			return err
		}
		buf := []int{0, 0, 0, 1, 2, 3}
		if err := dpu.Map(ctx, w, buf); err != nil {
			return err
		}
		me, n := world.Rank(), world.Size()
		receive := dpu.Irecv(w, buf[:3], uint64((me+n-1)%n), math.MaxUint64, 0)
		send := dpu.Isend(w, buf[3:], (me+1)%n, uint64(me), 0)
		// The rank could compute here.
		status, receiveErr := receive.Wait(ctx)
		_, sendErr := send.Wait(ctx)
		fmt.Println(buf[:status.Count], "from rank", status.Tag)
		return errors.Join(receiveErr, sendErr, w.Close(ctx))
	})
	// Output: [1 2 3] from rank 0
}
