package mpi_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
)

func TestBlocksThatOverlapAreRefused(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		a, b := sequence(0, 4), sequence(0, 4)
		refused := func(want string, call func(*mpi.Comm) error) {
			c, err := world.Dup(ctx)
			require.NoError(t, err)
			assert.ErrorContains(t, call(c), want)
			assert.Equal(t, sequence(0, 4), a)
		}
		refused("send[0] and recv[1]", func(c *mpi.Comm) error {
			return mpi.Alltoallv(ctx, c, [][]int64{a[:2], a[2:]}, [][]int64{a[2:], a[:2]})
		})
		refused("send[1] and recv[0]", func(c *mpi.Comm) error {
			return mpi.Alltoallv(ctx, c, [][]int64{a[:1], a[1:]}, [][]int64{a[:3], a[3:]})
		})
		twice := [][]int64{a[:2], a[1:3]}
		refused("recv[0] and recv[1] overlap", func(c *mpi.Comm) error { return mpi.Alltoallv(ctx, c, [][]int64{b[:2], b[2:]}, twice) })
		refused("recv[0] and recv[1] overlap", func(c *mpi.Comm) error { return mpi.Allgatherv(ctx, c, b[:2], twice) })
		refused("recv[0] and recv[1] overlap", func(c *mpi.Comm) error { return mpi.Gatherv(ctx, c, b[:2], twice, c.Rank()) })
		return nil
	})
}

func TestAlltoallvTakesInterleavedAndSharedBlocks(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		a := []int64{-1, int64(world.Rank()), -1}
		err := mpi.Alltoallv(ctx, world, [][]int64{a[1:2], a[1:2]}, [][]int64{a[2:], a[:1]})
		assert.Equal(t, []int64{1, int64(world.Rank()), 0}, a)
		return err
	})
}
