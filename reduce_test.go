package mpi_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

// reduces checks that op turns the three ranks' values into want.
func reduces[T any](ctx context.Context, t *testing.T, c *mpi.Comm, op mpi.Op, values [3]T, want T) {
	got := make([]T, 3)
	require.NoError(t, mpi.Allreduce(ctx, c, slices.Repeat(values[c.Rank():][:1], 3), got, op))
	assert.Equal(t, []T{want, want, want}, got, "%v of %T", op, want)
}

func reducesReals[T int8 | int16 | int32 | int64 | int | uint8 | uint16 | uint32 | uint64 | float32 | float64](ctx context.Context, t *testing.T, c *mpi.Comm) {
	// The last is negative or else huge.
	v := [3]T{6, 3, 0}
	v[2] -= 2
	reduces(ctx, t, c, mpi.Sum, v, v[0]+v[1]+v[2])
	reduces(ctx, t, c, mpi.Prod, v, v[0]*v[1]*v[2])
	reduces(ctx, t, c, mpi.Min, v, slices.Min(v[:]))
	reduces(ctx, t, c, mpi.Max, v, slices.Max(v[:]))
}

func reducesIntegers[T int8 | int16 | int32 | int64 | int | uint8 | uint16 | uint32 | uint64](ctx context.Context, t *testing.T, c *mpi.Comm) {
	reducesReals[T](ctx, t, c)
	v := [3]T{0b0111, 0b1101, 0b0100}
	reduces(ctx, t, c, mpi.And, v, 0b0100)
	reduces(ctx, t, c, mpi.Or, v, 0b1111)
	reduces(ctx, t, c, mpi.Xor, v, 0b1110)
}

func TestEveryOpOnEveryType(t *testing.T) {
	type celsius float32
	mpitest.Run(t, 3, func(ctx context.Context, c *mpi.Comm) error {
		for _, check := range []func(context.Context, *testing.T, *mpi.Comm){
			reducesIntegers[int8], reducesIntegers[int16], reducesIntegers[int32], reducesIntegers[int64], reducesIntegers[int],
			reducesIntegers[uint8], reducesIntegers[uint16], reducesIntegers[uint32], reducesIntegers[uint64],
			reducesReals[float32], reducesReals[float64],
		} {
			check(ctx, t, c)
		}
		reduces(ctx, t, c, mpi.And, [3]bool{true, false, true}, false)
		reduces(ctx, t, c, mpi.Or, [3]bool{false, false, true}, true)
		reduces(ctx, t, c, mpi.Xor, [3]bool{true, false, true}, false)
		reduces(ctx, t, c, mpi.Sum, [3]complex64{1 + 2i, 3i, 2}, 3+5i)
		reduces(ctx, t, c, mpi.Prod, [3]complex64{1 + 2i, 3i, 2}, -12+6i)
		reduces(ctx, t, c, mpi.Sum, [3]complex128{1 + 2i, 3i, 2}, 3+5i)
		reduces(ctx, t, c, mpi.Prod, [3]complex128{1 + 2i, 3i, 2}, -12+6i)
		reduces(ctx, t, c, mpi.Max, [3][3]celsius{{1, 5, 0}, {2, 4, 0}, {0, 0, -1}}, [3]celsius{2, 5, 0})

		for _, op := range []mpi.Op{mpi.Min, mpi.Max} {
			buf := [][]float64{{1}, {math.NaN()}, {2}}[c.Rank()]
			require.NoError(t, mpi.Allreduce(ctx, c, buf, buf, op))
			assert.True(t, math.IsNaN(buf[0]))
		}
		return nil
	})
}

func TestMinLocAndMaxLoc(t *testing.T) {
	type loc = mpi.Loc[float64]
	onRanks(t, 5, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		// The indexes fall as the ranks rise, so a tie is not settled by the order of the operands.
		index := 10 - c.Rank()
		send := []loc{{[]float64{3, 1, 7, 1, 7}[c.Rank()], index}, {[]float64{0, math.NaN(), 9, math.NaN(), -9}[c.Rank()], index}}
		least, greatest := make([]loc, 2), make([]loc, 2)
		require.NoError(t, mpi.AllreduceFunc(ctx, c, send, least, mpi.MinLoc))
		require.NoError(t, mpi.AllreduceFunc(ctx, c, send, greatest, mpi.MaxLoc))
		assert.Equal(t, []loc{{1, 7}, {7, 6}}, []loc{least[0], greatest[0]})
		assert.Equal(t, []int{7, 7}, []int{least[1].Index, greatest[1].Index})
		return nil
	})
}

func TestFunctionsGetWholeElements(t *testing.T) {
	// One such element is longer than any segment, and fewer of them than ranks leave some ranks no share.
	const last = 40_000
	type row [last + 1]int64
	f := func(a, b row) row {
		// The first number holds digits, and the last is the power of ten above them.
		a[0], a[last] = a[0]*b[last]+b[0], a[last]*b[last]
		return a
	}
	onRanks(t, 3, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		send, recv := make([]row, 2), make([]row, 2)
		send[1][0], send[1][last] = int64(c.Rank()+1), 10
		require.NoError(t, mpi.AllreduceFunc(ctx, c, send, recv, f))
		assert.EqualValues(t, 123, recv[1][0])
		require.NoError(t, mpi.ScanFunc(ctx, c, send, recv, f))
		assert.Equal(t, []int64{1, 12, 123}[c.Rank()], recv[1][0])
		return nil
	})
}

func TestFloatSumsHaveTheSameBitsEverywhereAndAlways(t *testing.T) {
	for _, size := range []int{3, 5, 8} {
		var results sync.Map
		onRanks(t, size, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
			r := rand.New(rand.NewPCG(*seed, uint64(c.Rank())))
			for _, n := range []int{100, large} {
				send, recv := make([]float64, n), make([]float64, n)
				for i := range send {
					send[i] = math.Ldexp(r.NormFloat64(), r.IntN(40))
				}
				for range 3 {
					require.NoError(t, mpi.Allreduce(ctx, c, send, recv, mpi.Sum))
					want, _ := results.LoadOrStore(n, slices.Clone(recv))
					assert.True(t, slices.Equal(want.([]float64), recv))
				}
			}
			return nil
		})
	}
}
