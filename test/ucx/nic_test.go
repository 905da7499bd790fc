//go:build ucx && cgo && linux

package ucx_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

const ranks = 3

// byNIC reports whether a rank has used UCX's atomics, and whether this UCX has any. It fails the test if CPUs made updates too.
func byNIC(t *testing.T, world *mpi.Comm) (used, offered bool) {
	rank := (*rank.Comm)(world).Owner()
	rank.Engine.Lock()
	defer rank.Engine.Unlock()
	var other bool
	for _, row := range rank.Process.Issued.Rows() {
		if row.Op == "atomic" || row.Op == "scatter" {
			nic := row.Transport == "ucx" && row.How == "native"
			used, other = used || nic, other || !nic
		}
	}
	assert.NotEqual(t, used, other, "a mixture, or no update at all: %v", rank.Process.Issued.Rows())
	return used, rank.Process.NIC() != nil
}

// contend has every rank update every rank's part in every way, and checks that nothing was lost.
func contend[T int32 | uint64 | float64 | int16](ctx context.Context, t *testing.T, world *mpi.Comm, opts ...osc.Option) {
	const rounds, span = 5, 70
	const ticket, swapped, greatest, product, last, sums = 0, 1, 2, 3, 4, 4 + ranks
	local := make([]T, sums+span)
	local[product] = 1
	win, err := osc.Create(ctx, world, local, opts...)
	require.NoError(t, err)
	me := world.Rank()
	for round := range rounds * ranks {
		to := round % ranks
		drawn, err := win.FetchOp(ctx, 1, to, ticket, mpi.Sum)
		require.NoError(t, err)
		require.NoError(t, win.Accumulate(ctx, []T{drawn}, to, greatest, mpi.Max))
		require.NoError(t, win.Accumulate(ctx, slices.Repeat([]T{1}, span), to, sums, mpi.Sum))
		require.NoError(t, win.Scatter(ctx, []T{1, 2, 3}, to, []int{sums, sums + 1, sums}, mpi.Sum))
		require.NoError(t, win.Scatter(ctx, []T{1, 2, T(10 + me)}, to, []int{last + me, last + me, last + me}, mpi.Replace))
		for guess, found := T(1), T(0); guess != found; {
			guess = found
			found, err = win.CompareSwap(ctx, guess, guess+1, to, swapped)
			require.NoError(t, err)
		}
	}
	require.NoError(t, win.Accumulate(ctx, []T{3}, (me+1)%ranks, product, mpi.Prod))
	require.NoError(t, win.Fence(ctx))

	const n = rounds * ranks
	want := slices.Concat([]T{n, n, n - 1, 3, 10, 11, 12, 5 * n, 3 * n}, slices.Repeat([]T{n}, span-2))
	got := make([]T, len(want))
	require.NoError(t, win.GetAccumulate(ctx, nil, got, (me+1)%ranks, 0, mpi.NoOp))
	assert.Equal(t, want, got)
	require.NoError(t, win.Close(ctx))
}

func TestNICAtomics(t *testing.T) {
	all := func(int) osc.Option { return osc.NICAtomics() }
	allButOne := func(rank int) osc.Option { return []osc.Option{osc.NICAtomics(), nil, osc.NICAtomics()}[rank] }
	for _, c := range []struct {
		name, transports string
		contend          func(context.Context, *testing.T, *mpi.Comm, ...osc.Option)
		option           func(rank int) osc.Option
		want             bool
	}{
		{"int32", "self,ucx", contend[int32], all, true},
		{"float64", "self,ucx", contend[float64], all, true},
		{"neighbours", "self,sm,ucx", contend[uint64], all, true},
		{"one rank declines", "self,ucx", contend[uint64], allButOne, false},
		{"narrow elements", "self,ucx", contend[int16], all, false},
		{"no such transport", "self,tcp", contend[uint64], all, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachTLS(t, func(t *testing.T) {
				mpitest.Run(t, ranks, func(ctx context.Context, world *mpi.Comm) error {
					c.contend(ctx, t, world, c.option(world.Rank()))
					used, offered := byNIC(t, world)
					assert.Equal(t, c.want && offered, used)
					return nil
				}, mpitest.Transports(c.transports), mpitest.Setting("GORUN_STATS", "1"))
			})
		})
	}
}

func TestNICAtomicsComeAfterAScatter(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
			win, err := osc.Allocate[int](ctx, world, 2, osc.NICAtomics())
			require.NoError(t, err)
			mine, got := []int{world.Rank()}, []int{0}
			for i := range 20 {
				to := i % 2
				require.NoError(t, win.Scatter(ctx, []int{i + 1}, to, mine, mpi.Replace))
				old, err := win.FetchOp(ctx, -1, to, mine[0], mpi.Replace)
				require.NoError(t, err)
				require.NoError(t, win.Scatter(ctx, []int{i + 2}, to, mine, mpi.Prod))
				require.NoError(t, win.Gather(ctx, got, to, mine))
				assert.Equal(t, []int{i + 1, -i - 2}, []int{old, got[0]})
			}
			used, offered := byNIC(t, world)
			assert.Equal(t, offered, used)
			return win.Close(ctx)
		}, mpitest.Transports("self,ucx"), mpitest.Setting("GORUN_STATS", "1"))
	})
}
