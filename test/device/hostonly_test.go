package device_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/mpitest"
)

type nestedValue struct {
	Next   *nestedValue
	Rows   map[string][1][]int
	Any    any
	hidden []int
}

func TestArgumentsThatTheCPUReadsAreRefused(t *testing.T) {
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		ints, flags := upload(t, d, []int{1}), upload(t, d, []bool{true})
		_, kind := device.Of(ints)
		assert.Nil(t, mpi.Blocks(make([]int, 1), ints))
		assert.Len(t, mpi.Blocks(ints, []int{1}), 1)
		mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
			grid := func() *mpi.Grid {
				g, err := mpi.NewGrid(ctx, world, []int{1}, nil)
				require.NoError(t, err)
				return g
			}
			refused := func(op string) func(any, error) {
				return func(_ any, err error) {
					assert.ErrorIs(t, err, mpi.ErrMemoryKind, op)
					assert.ErrorContains(t, err, op)
					assert.ErrorContains(t, err, kind.String())
				}
			}
			refused("NewGrid")(mpi.NewGrid(ctx, grid().Comm, ints, nil))
			refused("NewGrid")(mpi.NewGrid(ctx, grid().Comm, []int{1}, flags))
			refused("RankAt")(grid().RankAt(ints...))
			refused("Sub")(grid().Sub(ctx, flags...))
			refused("BcastValue")(mpi.BcastValue(ctx, grid().Comm, ints, 0))
			refused("GatherValue")(mpi.GatherValue(ctx, grid().Comm, &ints[0], 0))
			refused("ScatterValue")(mpi.ScatterValue(ctx, grid().Comm, [][]int{ints}, 0))
			refused("ScatterValue")(mpi.ScatterValue(ctx, grid().Comm, ints, 0))
			refused("AlltoallValue")(mpi.AlltoallValue(ctx, grid().Comm, ints))
			cyclic := &nestedValue{Any: ints}
			cyclic.Next = cyclic
			refused("AllgatherValue")(mpi.AllgatherValue(ctx, grid().Comm, cyclic))
			refused("SendValue")(nil, mpi.SendValue(ctx, world, nestedValue{Rows: map[string][1][]int{"a": {ints}}}, 0, 0))

			all, err := mpi.AllgatherValue(ctx, world, nestedValue{Any: 3, hidden: ints})
			assert.Equal(t, []nestedValue{{Any: 3}}, all)
			return err
		})
	})
}
