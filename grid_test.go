package mpi_test

import (
	"context"
	"math"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

// The model lists the points of a three-dimensional grid in order, and looks neighbours up there.
func TestGridMatchesTheSerialModel(t *testing.T) {
	onAllSizes(t, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		periodic := []bool{true, false, true}
		for _, given := range [][]int{{0, 0, 0}, {1, 0, 1}, {1, 0, 0}} {
			g, err := mpi.NewGrid(ctx, world, given, periodic)
			require.NoError(t, err)
			dims, ranks := g.Dims(), map[[3]int]int{}
			for x := range dims[0] {
				for y := range dims[1] {
					for z := range dims[2] {
						assert.Equal(t, []int{x, y, z}, g.CoordsOf(len(ranks)))
						ranks[[3]int{x, y, z}] = len(ranks)
					}
				}
			}
			require.Len(t, ranks, world.Size())
			moved := func(dim, by int) int {
				at := [3]int(g.Coords())
				at[dim] += by
				got, err := g.RankAt(at[:]...)
				require.NoError(t, err)
				if periodic[dim] {
					at[dim] = (at[dim] + 100*dims[dim]) % dims[dim]
				}
				want, inside := ranks[at]
				if !inside {
					want = mpi.NoRank
				}
				assert.Equal(t, want, got)
				return want
			}
			for dim := range dims {
				for _, by := range []int{-9, -1, 0, 1, 2} {
					src, dst, err := g.Shift(dim, by)
					require.NoError(t, err)
					require.Equal(t, []int{moved(dim, -by), moved(dim, by)}, []int{src, dst})
					buf := []int{mpi.NoRank}
					require.NoError(t, second(mpi.Sendrecv(ctx, g.Comm, []int{world.Rank()}, dst, 0, buf, src, 0)))
					assert.Equal(t, src, buf[0])
				}
			}
			plane, err := g.Sub(ctx, true, false, true)
			require.NoError(t, err)
			assert.Equal(t, []int{dims[0], dims[2]}, plane.Dims())
			for rank, id := range census(ctx, t, plane.Comm, world.Rank()) {
				assert.Equal(t, ranks[[3]int{rank / dims[2], g.Coords()[1], rank % dims[2]}], id)
			}
		}
		return nil
	})
}

func TestGridMisuse(t *testing.T) {
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		g, err := mpi.NewGrid(ctx, world, []int{0, 0}, nil)
		require.NoError(t, err)
		assert.ErrorContains(t, third(g.Shift(2, 1)), "no dimension 2 in a grid of 2")
		assert.ErrorContains(t, second(g.RankAt(0)), "coords has length 1, and needs 2")
		assert.ErrorContains(t, second(g.Sub(ctx, true)), "keep has length 1, and needs 2")
		assert.Nil(t, g.CoordsOf(1))
		src, dst, err := g.Shift(0, math.MinInt)
		assert.Equal(t, []int{mpi.NoRank, mpi.NoRank}, []int{src, dst})
		assert.ErrorContains(t, second(mpi.NewGrid(ctx, world, []int{1}, []bool{true, true})), "periodic has length 2, and needs 1")
		for _, g := range []*mpi.Grid{nil, {}} {
			assert.Nil(t, g.Coords())
			assert.ErrorContains(t, third(g.Shift(0, 1)), "nil or zero grid")
			assert.ErrorContains(t, second(g.RankAt()), "nil or zero grid")
			assert.ErrorContains(t, second(g.Sub(ctx)), "nil or zero grid")
		}
		return err
	})
}

func TestNoMethodOfANilGridPanics(t *testing.T) {
	grid := reflect.ValueOf((*mpi.Grid)(nil))
	for method, call := range grid.Methods() {
		if method.Name == "Abort" {
			continue // which ends the process
		}
		var args []reflect.Value
		for in := range call.Type().Ins() {
			args = append(args, reflect.Zero(in))
		}
		run := call.Call
		if call.Type().IsVariadic() {
			run = call.CallSlice
		}
		assert.NotPanics(t, func() {
			if results := run(args); len(results) > 0 && results[len(results)-1].Type() == reflect.TypeFor[error]() {
				assert.False(t, results[len(results)-1].IsNil(), method.Name)
			}
		}, method.Name)
	}
}
