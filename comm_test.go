package mpi_test

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi"
)

// census returns the id that each of c's ranks gives.
func census(ctx context.Context, t *testing.T, c *mpi.Comm, id int) []int {
	all := make([]int, c.Size())
	require.NoError(t, mpi.Allgather(ctx, c, []int{id}, all))
	require.Equal(t, id, all[c.Rank()])
	return all
}

func TestSplitMatchesTheSerialModel(t *testing.T) {
	onAllSizes(t, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for round := range uint64(10) {
			// Each round splits again and again, while the rank is a member.
			c, members := world, census(ctx, t, world, world.Rank())
			for depth := uint64(0); depth < 3; depth++ {
				argsOf := func(id int) (color, key int) {
					r := rand.New(rand.NewPCG(*seed, round<<16|depth<<8|uint64(id)))
					return []int{mpi.NoColor, 0, 0, 0, 1 << 40, 1 << 40}[r.IntN(6)], r.IntN(3) - 1
				}
				color, key := argsOf(world.Rank())
				part, err := c.Split(ctx, color, key)
				require.NoError(t, err)
				if c != world {
					require.NoError(t, c.Close(ctx))
				}
				c = part
				if color == mpi.NoColor {
					assert.Nil(t, part)
					break
				}
				members = slices.DeleteFunc(members, func(id int) bool { theirs, _ := argsOf(id); return theirs != color })
				slices.SortStableFunc(members, func(a, b int) int {
					_, keyA := argsOf(a)
					_, keyB := argsOf(b)
					return cmp.Compare(keyA, keyB)
				})
				require.Equal(t, members, census(ctx, t, part, world.Rank()))
			}
		}
		return nil
	})
}

func TestTrafficNeverMixes(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		dup, err := world.Dup(ctx)
		require.NoError(t, err)
		reversed, err := dup.Split(ctx, 0, -world.Rank())
		require.NoError(t, err)
		comms, got := []*mpi.Comm{world, dup, reversed}, make([]int, 3)
		var reqs []mpi.Request
		for i, c := range comms {
			reqs = append(reqs, mpi.Irecv(c, got[i:][:1], mpi.AnySource, mpi.AnyTag))
		}
		for i, c := range slices.Backward(comms) {
			require.NoError(t, c.Barrier(ctx))
			require.NoError(t, mpi.Send(ctx, c, []int{i + 1}, (c.Rank()+1)%3, 0))
		}
		for i, r := range reqs {
			status, err := r.Wait(ctx)
			require.NoError(t, err)
			assert.Equal(t, (comms[i].Rank()+2)%3, status.Source)
		}
		assert.Equal(t, []int{1, 2, 3}, got)
		return nil
	})
}

func TestConcurrentCollectivesOnDifferentCommunicators(t *testing.T) {
	onRanks(t, 5, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		var group errgroup.Group
		for i := range 4 {
			c, err := world.Split(ctx, world.Rank()%(1+i/2), -i*world.Rank())
			require.NoError(t, err)
			group.Go(func() error {
				// Communicators are made concurrently too.
				dup, err := c.Dup(ctx)
				if err != nil {
					return err
				}
				return errors.Join(checkModels(ctx, dup, uint64(i), [2]int{0, 50}, [2]int{5000, 25000}), dup.Close(ctx), c.Close(ctx))
			})
		}
		return group.Wait()
	})
}

func TestFunctionsMayCommunicate(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		buf := []int{world.Rank() + 1}
		err := mpi.AllreduceFunc(ctx, world, buf, buf, func(a, b int) int {
			assert.NoError(t, mpi.Send(ctx, world, []int{a}, world.Rank(), 0))
			return a + b
		})
		assert.Equal(t, []int{3}, buf)
		return err
	})
}

func TestInitWithoutALauncher(t *testing.T) {
	ctx := t.Context()
	world, err := mpi.Init(ctx)
	require.NoError(t, err)
	assert.Equal(t, []int{0, 1}, []int{world.Rank(), world.Size()})
	assert.NoError(t, checkModels(ctx, world, 0, [2]int{0, 10}))
	assert.NoError(t, world.Close(ctx))
	assert.ErrorIs(t, world.Close(ctx), mpi.ErrClosed)

	world, err = mpi.Init(ctx, mpi.Transports("pigeon"))
	assert.Nil(t, world)
	assert.ErrorContains(t, err, "pigeon")
}

func TestWorldClosesAfterAFailedCollective(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 1 {
			assert.ErrorIs(t, world.Barrier(cancelled(ctx)), context.Canceled)
		}
		assert.ErrorContains(t, world.Barrier(ctx), "Barrier failed on rank 1")
		assert.ErrorContains(t, second(world.Dup(ctx)), "Barrier failed on rank 1")
		return world.Close(ctx)
	})
}

func TestSelfInvolvesNoOtherRank(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 0 {
			return nil
		}
		for range 2 {
			self := world.Self()
			assert.Equal(t, []int{0, 1}, []int{self.Rank(), self.Size()})
			require.NoError(t, mpi.Send(ctx, self, []int64{7}, 0, 0))
			require.NoError(t, mpi.Send(ctx, self, []int64{8}, 0, 0)) // which Close drops
			got, _, err := mpi.RecvAlloc[int64](ctx, world.Self(), 0, 0)
			require.NoError(t, err)
			assert.Equal(t, []int64{7}, got)
			dup, err := self.Dup(ctx)
			require.NoError(t, err)
			require.NoError(t, dup.Barrier(ctx))
			require.NoError(t, self.Close(ctx))
		}
		return nil
	})
}

func TestSelfSharesNothingWithTheWorld(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		self := world.Self()
		require.NoError(t, mpi.Send(ctx, world, []int64{1}, world.Rank(), 0))
		require.NoError(t, mpi.Send(ctx, self, []int64{2}, 0, 0))
		got, _, err := mpi.RecvAlloc[int64](ctx, self, mpi.AnySource, 0)
		require.NoError(t, err)
		assert.Equal(t, []int64{2}, got)
		require.NoError(t, world.Barrier(ctx))
		require.NoError(t, self.Close(ctx))
		return world.Barrier(ctx)
	})
}
