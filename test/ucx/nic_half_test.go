//go:build ucx && cgo && linux

package ucx_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// contendInHalves has every rank update rank 0's elements, each of which has one value in all of its numbers.
func contendInHalves[T any](ctx context.Context, t *testing.T, world *mpi.Comm, of func(float32) T) {
	const rounds = 5
	win, err := osc.Create(ctx, world, []T{of(0), of(1), of(0), of(-9)}, osc.NICAtomics())
	require.NoError(t, err)
	mine := of(-1 - float32(world.Rank()))
	for range rounds {
		require.NoError(t, win.Scatter(ctx, []T{of(1), of(-0.25)}, 0, []int{0, 0}, mpi.Sum))
	}
	require.NoError(t, win.Accumulate(ctx, []T{mine}, 0, 1, mpi.Prod))
	require.NoError(t, win.Accumulate(ctx, []T{mine}, 0, 2, mpi.Min))
	_, err = win.FetchOp(ctx, mine, 0, 3, mpi.Max)
	require.NoError(t, err)
	require.NoError(t, win.Fence(ctx))

	got := make([]T, 4)
	require.NoError(t, win.GetAccumulate(ctx, nil, got, 0, 0, mpi.NoOp))
	assert.Equal(t, []T{of(0.75 * rounds * ranks), of(-6), of(-3), of(-1)}, got)
	require.NoError(t, win.Close(ctx))
}

func TestNICAtomicsTakeHalvesAsFloats(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		mpitest.Run(t, ranks, func(ctx context.Context, world *mpi.Comm) error {
			contendInHalves(ctx, t, world, func(f float32) [2]mpi.Float16 {
				h := mpi.NewFloat16(f)
				return [...]mpi.Float16{h, h}
			})
			contendInHalves(ctx, t, world, func(f float32) [4]mpi.BFloat16 {
				h := mpi.NewBFloat16(f)
				return [...]mpi.BFloat16{h, h, h, h}
			})
			used, offered := byNIC(t, world)
			assert.Equal(t, offered, used)
			return nil
		}, mpitest.Transports("self,ucx"), mpitest.Setting("GORUN_STATS", "1"))
	})
}
