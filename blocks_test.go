package mpi_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
)

func TestBlocksShareTheBufferAndCannotGrowIntoEachOther(t *testing.T) {
	buf := sequence(0, 6)
	parts := mpi.Blocks(buf, []int{2, 0, 3})
	assert.Equal(t, [][]int64{{0, 1}, {}, {2, 3, 4}}, parts)
	parts[2][0] = 9
	assert.Equal(t, []int64{0, 1, 7}, append(parts[0], 7))
	assert.Equal(t, []int64{0, 1, 9, 3, 4, 5}, buf)
}

func TestCollectivesRefuseBlocksOfBadCounts(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, counts := range [][]int{{1, -1}, {1, 2}, {1, math.MaxInt}, nil} {
			failsEverywhere(ctx, t, world, "recv has length 0, and needs 1 for each of 2 ranks", func(c *mpi.Comm) error {
				return mpi.Allgatherv(ctx, c, []int64{1}, mpi.Blocks(make([]int64, 2, 8), counts))
			})
		}
		all, rank := make([]int64, 3), world.Rank()
		err := mpi.Allgatherv(ctx, world, sequence(10*rank, rank+1), mpi.Blocks(all, []int{1, 2}))
		assert.Equal(t, []int64{0, 10, 11}, all)
		return err
	})
}
