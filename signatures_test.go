package mpi_test

import (
	"context"
	"testing"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// This file stops compiling if the core of the API changes. Its element type has no method and no order.
type element struct{ A, B int32 }

type (
	rankMain = func(context.Context, *mpi.Comm) error
	window   = *osc.Window[element]
)

var (
	_ func(rankMain, ...mpi.Option)                           = mpi.Run
	_ func(context.Context, ...mpi.Option) (*mpi.Comm, error) = mpi.Init
	_ func(testing.TB, int, rankMain, ...mpitest.Option)      = mpitest.Run

	_ interface {
		Rank() int
		Size() int
		Barrier(context.Context) error
		Split(ctx context.Context, color, key int) (*mpi.Comm, error)
		Close(context.Context) error
	} = (*mpi.Comm)(nil)

	// An index other than 0 is out of range.
	_ = [1]int{}[mpi.NoRank+1] + [1]int{}[mpi.AnySource+2] + [1]int{}[mpi.AnyTag+1]
	_ = struct{ Source, Tag, Count int }(mpi.Status{})

	_ func(context.Context, *mpi.Comm, []element, int, int) error               = mpi.Send[element]
	_ func(context.Context, *mpi.Comm, []element, int, int) (mpi.Status, error) = mpi.Recv[element]
	_ func(*mpi.Comm, []element, int, int) mpi.Request                          = mpi.Isend[element]
	_ func(*mpi.Comm, []element, int, int) mpi.Request                          = mpi.Irecv[element]
	_ func(mpi.Request, context.Context) (mpi.Status, error)                    = mpi.Request.Wait
	_ func(context.Context, ...mpi.Request) error                               = mpi.WaitAll

	_ func(context.Context, *mpi.Comm, []element, int) error               = mpi.Bcast[element]
	_ func(context.Context, *mpi.Comm, []element, []element, mpi.Op) error = mpi.Allreduce[element]
	_ func(context.Context, *mpi.Comm, []element, []element) error         = mpi.Allgather[element]
	_ func(context.Context, *mpi.Comm, []element, []element) error         = mpi.Alltoall[element]

	_ = []mpi.Op{mpi.Sum, mpi.Prod, mpi.Min, mpi.Max, mpi.And, mpi.Or, mpi.Xor, mpi.Replace, mpi.NoOp}
	_ = []*error{&mpi.ErrTruncated, &mpi.ErrPeerFailed, &mpi.ErrClosed, &osc.ErrRange, &osc.ErrFull}

	_ func(context.Context, *mpi.Comm, int, ...osc.Option) (window, error)       = osc.Allocate[element]
	_ func(context.Context, *mpi.Comm, []element, ...osc.Option) (window, error) = osc.Create[element]
	_ func() osc.Option                                                          = osc.NICAtomics

	_ interface {
		Local() []element
		Put(ctx context.Context, src []element, rank, off int) error
		Get(ctx context.Context, dst []element, rank, off int) error
		Accumulate(ctx context.Context, src []element, rank, off int, op mpi.Op) error
		FetchOp(ctx context.Context, v element, rank, off int, op mpi.Op) (element, error)
		CompareSwap(ctx context.Context, old, new element, rank, off int) (element, error)
		Append(ctx context.Context, src []element, rank int) error
		Scatter(ctx context.Context, src []element, rank int, offs []int, op mpi.Op) error
		Appended() []element
		WaitAppended(ctx context.Context, n int) error
		ResetAppended(context.Context) error
		Flush(ctx context.Context, rank int) error
		FlushAll(context.Context) error
		Fence(context.Context) error
		Close(context.Context) error
	} = window(nil)

	_       = struct{ Rank, Stored, Dropped int }(osc.FullError{})
	_ error = (*osc.FullError)(nil)
)
