package mpi_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
)

func TestEveryReceiveRefusesAnotherType(t *testing.T) {
	receives := []func(context.Context, *mpi.Comm, []int64) (mpi.Status, error){
		func(ctx context.Context, c *mpi.Comm, buf []int64) (mpi.Status, error) {
			return mpi.Recv(ctx, c, buf, 1, 5)
		},
		func(ctx context.Context, c *mpi.Comm, buf []int64) (mpi.Status, error) {
			return mpi.Recv(ctx, c, buf, mpi.AnySource, mpi.AnyTag)
		},
		func(ctx context.Context, c *mpi.Comm, buf []int64) (mpi.Status, error) {
			return mpi.Irecv(c, buf, 1, 5).Wait(ctx)
		},
		func(ctx context.Context, c *mpi.Comm, buf []int64) (mpi.Status, error) {
			return mpi.Status{Source: 1, Tag: 5}, mpi.WaitAll(ctx, mpi.Irecv(c, buf, 1, 5))
		},
		func(ctx context.Context, c *mpi.Comm, buf []int64) (mpi.Status, error) {
			return mpi.Sendrecv(ctx, c, nil, mpi.NoRank, 0, buf, 1, 5)
		},
		func(ctx context.Context, c *mpi.Comm, _ []int64) (mpi.Status, error) {
			_, status, err := mpi.RecvAlloc[int64](ctx, c, 1, 5)
			return status, err
		},
	}
	sends := []func(context.Context, *mpi.Comm, []float64) error{
		func(ctx context.Context, c *mpi.Comm, data []float64) error { return mpi.Send(ctx, c, data, 0, 5) },
		func(ctx context.Context, c *mpi.Comm, data []float64) error { return mpi.Ssend(ctx, c, data, 0, 5) },
		func(ctx context.Context, c *mpi.Comm, data []float64) error {
			return mpi.WaitAll(ctx, mpi.Isend(c, data, 0, 5))
		},
		func(ctx context.Context, c *mpi.Comm, data []float64) error {
			_, err := mpi.Sendrecv(ctx, c, data, 0, 5, nil, mpi.NoRank, 0)
			return err
		},
	}
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		refused := func(status mpi.Status, err error) {
			assert.ErrorIs(t, err, mpi.ErrType)
			assert.ErrorContains(t, err, "float64 was sent to a buffer of int64")
			assert.Equal(t, mpi.Status{Source: 1, Tag: 5}, status)
		}
		for _, n := range []int{1, large} {
			data, buf := make([]float64, n), sequence(1, n)
			for i := range len(receives) * len(sends) * 2 {
				require.NoError(t, world.Barrier(ctx))
				if world.Rank() == 1 {
					require.NoError(t, sends[i/2%len(sends)](ctx, world, data))
					continue
				}
				if i%2 == 1 { // the message comes before its receive
					refused(mpi.Probe[int64](ctx, world, 1, 5))
				}
				refused(receives[i/2/len(sends)](ctx, world, buf))
			}
			assert.Equal(t, sequence(1, n), buf)
		}
		return nil
	})
}

func carry[From, To any](ctx context.Context, c *mpi.Comm, n int) error {
	send := mpi.Isend(c, make([]From, n), 0, 0)
	_, _, err := mpi.RecvAlloc[To](ctx, c, 0, 0)
	if sendErr := mpi.WaitAll(ctx, send); sendErr != nil {
		return sendErr
	}
	return err
}

func TestTypesMatchByTheirScalars(t *testing.T) {
	type (
		metres float64
		point  struct{ X, Y, Z metres }
		entry  struct {
			Key   int32
			Value float64
		}
		padded struct {
			Key   int32
			_     [4]byte
			Value float64
		}
		pair    struct{ A, B entry }
		swapped struct {
			Value float64
			Key   int32
		}
	)
	onRanks(t, 1, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		assert.NoError(t, carry[[3]float64, float64](ctx, c, 6))
		assert.NoError(t, carry[float64, point](ctx, c, 6))
		assert.NoError(t, carry[int, int64](ctx, c, 6))
		assert.NoError(t, carry[pair, [3]entry](ctx, c, 6))
		assert.NoError(t, carry[entry, padded](ctx, c, 6))
		assert.NoError(t, carry[entry, byte](ctx, c, 6))
		assert.NoError(t, carry[[4]byte, float32](ctx, c, 6))
		assert.NoError(t, carry[float64, int64](ctx, c, 0))

		assert.ErrorIs(t, carry[int64, uint64](ctx, c, 6), mpi.ErrType)
		assert.ErrorIs(t, carry[float64, float32](ctx, c, 6), mpi.ErrType)
		assert.ErrorIs(t, carry[int8, bool](ctx, c, 6), mpi.ErrType)
		assert.ErrorIs(t, carry[entry, swapped](ctx, c, 6), mpi.ErrType)
		assert.Regexp(t, `struct\{int32; float64\}.* was sent to a buffer of float64`, carry[entry, point](ctx, c, 6))
		return nil
	})
}

func TestCollectivesOfDifferentTypesFailWithErrType(t *testing.T) {
	onRanks(t, 5, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 3 {
			assert.ErrorIs(t, mpi.Allreduce(ctx, world, []float64{1}, []float64{0}, mpi.Sum), mpi.ErrType)
		} else {
			assert.ErrorIs(t, mpi.Allreduce(ctx, world, []int64{1}, []int64{0}, mpi.Sum), mpi.ErrType)
		}
		return nil
	})
}
