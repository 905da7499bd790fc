package mpi_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
)

func TestTwoCollectivesAtOnceFailOnAllRanks(t *testing.T) {
	const want = "rank 0 began Allreduce while Allreduce was under way"
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		errs := make(chan error, 2)
		sum := func() { errs <- mpi.Allreduce(ctx, world, []int64{1}, []int64{0}, mpi.Sum) }
		if world.Rank() == 0 {
			// Neither can finish before the other begins, since the other ranks hold back.
			go sum()
			go sum()
			assert.ErrorContains(t, <-errs, want)
			assert.ErrorContains(t, <-errs, want)
		}
		for rank := 1; rank < world.Size() && world.Rank() == 0; rank++ {
			require.NoError(t, mpi.Send[byte](ctx, world, nil, rank, 0))
		}
		if world.Rank() > 0 {
			_, err := mpi.Recv[byte](ctx, world, nil, 0, 0)
			require.NoError(t, err)
			sum()
			assert.ErrorContains(t, <-errs, want)
		}
		return nil
	})
}
