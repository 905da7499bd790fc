package coll_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestHostsDoNotChangeALargeSum(t *testing.T) {
	const piece = coll.WidePiece / 8
	for size, transports := range map[int]string{2: "self,tcp", 3: "self,sm", 4: "self,tcp"} {
		mpitest.Run(t, size, func(ctx context.Context, world *mpi.Comm) error {
			multiHost := altered(ctx, t, world, (*coll.Group).SetMultiHost)
			random := rand.New(rand.NewPCG(1, uint64(world.Rank())))
			// Only the first share reaches a piece; then only the first goes beyond a segment.
			for _, n := range []int{size*(piece-1) + 1, size*4*piece + 1} {
				send, want, got := make([]float64, n), make([]float64, n), make([]float64, n)
				for i := range send {
					send[i] = random.NormFloat64()
				}
				require.NoError(t, mpi.Allreduce(ctx, world, send, want, mpi.Sum))

				require.NoError(t, mpi.Reduce(ctx, multiHost, send, got, mpi.Sum, 1))
				assert.True(t, world.Rank() != 1 || slices.Equal(want, got), "Reduce of %d", n)
				clear(got)
				require.NoError(t, mpi.Allreduce(ctx, multiHost, send, got, mpi.Sum))
				assert.True(t, slices.Equal(want, got), "Allreduce of %d", n)
				require.NoError(t, mpi.Allreduce(ctx, multiHost, send, send, mpi.Sum))
				assert.True(t, slices.Equal(want, send), "Allreduce of %d in place", n)
			}
			return nil
		}, mpitest.Setting(settings.BTL, transports))
	}
}
