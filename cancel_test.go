package mpi_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/pml"
)

func TestCancelledReceiveConsumesNothing(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 0 {
			require.NoError(t, world.Barrier(ctx))
			return mpi.Send(ctx, world, []int64{42}, 1, 0)
		}
		for way := range 5 {
			_, _, err := receiveSomehow(soon(ctx, t), world, way, 0, 0)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		}
		abandoned := []int64{0}
		assert.ErrorIs(t, mpi.WaitAll(cancelled(ctx), mpi.Irecv(world, abandoned, 0, 0), mpi.Irecv(world, abandoned, mpi.AnySource, 0)), context.Canceled)

		buf := []int64{0}
		reqs := []mpi.Request{mpi.Irecv(world, buf, 0, 0)}
		i, _, err := mpi.WaitAny(soon(ctx, t), reqs)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, -1, i)

		require.NoError(t, world.Barrier(ctx))
		_, err = reqs[0].Wait(ctx)
		assert.Equal(t, []int64{42, 0}, append(buf, abandoned...), "WaitAny leaves its requests pending")
		return err
	})
}

func TestCancelledSendIsNeverReceived(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 0 {
			buf := sequence(0, large)
			assert.ErrorIs(t, mpi.Send(cancelled(ctx), world, buf[:1], 1, 0), context.Canceled)
			assert.ErrorIs(t, mpi.Send(soon(ctx, t), world, buf, 1, 0), context.DeadlineExceeded)
			assert.ErrorIs(t, mpi.WaitAll(cancelled(ctx), mpi.Isend(world, buf, 1, 0), mpi.Issend(world, buf[:1], 1, 0)), context.Canceled)
			status, err := mpi.Sendrecv(soon(ctx, t), world, buf, 1, 0, make([]int64, 1), 1, 0)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, mpi.NoRank, status.Source)
			require.NoError(t, mpi.Send(ctx, world, []int64{42}, 1, 0))
			return world.Barrier(ctx)
		}
		require.NoError(t, world.Barrier(ctx))
		got, _, err := mpi.RecvAlloc[int64](ctx, world, 0, mpi.AnyTag)
		assert.Equal(t, []int64{42}, got)
		return err
	})
}

func TestMatchedMessageIgnoresCancellation(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		buf := sequence(world.Rank(), 64*large)
		var r mpi.Request
		if world.Rank() == 0 {
			r = mpi.Isend(world, buf, 1, 0)
		} else {
			_, err := mpi.Probe[int64](ctx, world, 0, 0)
			require.NoError(t, err)
			r = mpi.Irecv(world, buf, 0, 0)
		}
		require.NoError(t, world.Barrier(ctx))
		_, err := r.Wait(cancelled(ctx))
		assert.True(t, slices.Equal(sequence(0, len(buf)), buf))
		return err
	})
}

// Both sides cancel at random moments. Exactly the sends that succeeded must have been received.
func TestCancellationRacesWithMatching(t *testing.T) {
	const sends, endTag = 300, 1
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		r := rand.New(rand.NewPCG(*seed, uint64(world.Rank())))
		briefly := func(f func(context.Context) error) bool {
			ctx, cancel := context.WithTimeout(ctx, time.Duration(r.IntN(100))*time.Microsecond)
			defer cancel()
			err := f(ctx)
			if err != nil {
				require.ErrorIs(t, err, context.DeadlineExceeded)
			}
			return err == nil
		}
		buf, delivered := make([]int64, large), []int64{}
		if world.Rank() == 0 {
			for buf[0] = 0; buf[0] < sends; buf[0]++ {
				if briefly(func(ctx context.Context) error { return mpi.Ssend(ctx, world, buf[:1+r.IntN(large)], 1, 0) }) {
					delivered = append(delivered, buf[0])
				}
			}
			return mpi.Send(ctx, world, delivered, 1, endTag)
		}
		for {
			var status mpi.Status
			ok := briefly(func(ctx context.Context) (err error) {
				status, err = mpi.Recv(ctx, world, buf, 0, mpi.AnyTag)
				return err
			})
			if ok && status.Tag == endTag {
				assert.Equal(t, buf[:status.Count], delivered)
				return nil
			} else if ok {
				delivered = append(delivered, buf[0])
			}
		}
	})
}

// One rank cancels while another is missing, so that nobody can have finished.
func TestCancelledCollectiveFailsEverywhere(t *testing.T) {
	onRanks(t, 5, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, n := range []int{1, large} {
			c, err := world.Dup(ctx)
			require.NoError(t, err)
			buf := make([]int64, n)
			switch world.Rank() {
			case 2:
				assert.ErrorIs(t, mpi.Allreduce(soon(ctx, t), c, buf, buf, mpi.Sum), context.DeadlineExceeded)
			case 0, 1, 3:
				assert.ErrorContains(t, mpi.Allreduce(ctx, c, buf, buf, mpi.Sum), "Allreduce failed on rank 2")
			case 4: // hears of it outside any collective
				inner := (*rank.Comm)(c)
				inner.Owner().Engine.Lock()
				_, err := inner.Group().Context.Probe(ctx, pml.NoPeer, pml.Pattern{Source: pml.AnySource, Tag: 1})
				inner.Owner().Engine.Unlock()
				assert.ErrorContains(t, err, "Allreduce failed on rank 2")
			}
			require.NoError(t, world.Barrier(ctx))
			assert.ErrorContains(t, c.Barrier(ctx), "Allreduce failed on rank 2")
			_, err = mpi.Sendrecv(ctx, c, buf, (c.Rank()+1)%5, 0, buf, mpi.AnySource, 0)
			assert.NoError(t, err, "messages are not affected")
			assert.NoError(t, c.Close(ctx))
		}
		return nil
	})
}

func TestClosingDuringACollectiveFailsItEverywhere(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		c, err := world.Dup(ctx)
		require.NoError(t, err)
		buf := make([]int, 5*large) // more than one segment
		err = mpi.AllreduceFunc(ctx, c, buf, buf, func(a, _ int) int {
			if world.Rank() == 0 {
				_ = c.Close(ctx) // all but the first find it closed
			}
			return a
		})
		if world.Rank() == 0 {
			assert.ErrorIs(t, err, mpi.ErrClosed)
		} else {
			assert.ErrorContains(t, err, "rank 0 closed the communicator during AllreduceFunc")
		}
		return nil
	})
}

func TestPanicInAFunctionFailsTheCollective(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		reduce := func() { _ = mpi.ReduceFunc(ctx, world, []int{1}, []int{0}, func(_, _ int) int { panic("oops") }, 0) }
		if world.Rank() == 0 {
			assert.PanicsWithValue(t, "oops", reduce)
		} else {
			reduce()
		}
		assert.ErrorContains(t, world.Barrier(ctx), "ReduceFunc failed on rank 0")
		return nil
	})
}
