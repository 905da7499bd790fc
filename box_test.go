package mpi_test

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

// onEveryProtocol is onRanks, and once more with so little credit that every message goes by rendezvous.
func onEveryProtocol(t *testing.T, n int, f program) {
	t.Helper()
	configs := testjob.Transports()
	for _, c := range testjob.Transports() {
		configs = append(configs, c.With("no credit", mpitest.Setting(settings.Buffer, "1")))
	}
	testjob.Each(t, configs, n, f)
}

func cellCount(dims []int) int {
	n := 1
	for _, extent := range dims {
		n *= extent
	}
	return n
}

// everyCell yields the offset and the coordinates of each cell of a row-major array.
func everyCell(dims []int) iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		at := make([]int, len(dims))
		for i := range cellCount(dims) {
			rest := i
			for dim, extent := range slices.Backward(dims) {
				at[dim], rest = rest%extent, rest/extent
			}
			if !yield(i, at) {
				return
			}
		}
	}
}

// offsetsIn returns the offsets of a box's cells.
func offsetsIn(b mpi.Box) (offsets []int) {
	for i, at := range everyCell(b.Dims) {
		inside := true
		for dim, x := range at {
			inside = inside && x >= b.Start[dim] && x < b.Start[dim]+b.Count[dim]
		}
		if inside {
			offsets = append(offsets, i)
		}
	}
	return offsets
}

// noise returns n elements that depend on the seed alone.
func noise[T any](seed uint64, n int) []T {
	s, r := make([]T, n), rand.NewPCG(seed, 0)
	for i, b := 0, raw.Bytes(s); i < len(b); i++ {
		b[i] = byte(r.Uint64())
	}
	return s
}

func drawBox(r *rand.Rand) (b mpi.Box) {
	for range r.IntN(5) {
		extent := 1 + r.IntN(7)
		start := r.IntN(extent)
		count := 1 + r.IntN(extent-start)
		switch n := r.IntN(30); {
		case n == 0:
			count = 0
		case n < 10:
			start, count = 0, extent
		}
		b.Dims, b.Start, b.Count = append(b.Dims, extent), append(b.Start, start), append(b.Count, count)
	}
	return b
}

// boxTrial has two ranks send each other one box, into another that may be shorter or longer.
func boxTrial[T comparable](ctx context.Context, t *testing.T, c *mpi.Comm, from, into mpi.Box) {
	peer := 1 - c.Rank()
	ours, theirs := noise[T](uint64(c.Rank()), cellCount(from.Dims)), noise[T](uint64(peer), cellCount(from.Dims))
	got := noise[T](2, cellCount(into.Dims))
	want, sources, targets := slices.Clone(got), offsetsIn(from), offsetsIn(into)
	stored := min(len(sources), len(targets))
	for i := range stored {
		want[targets[i]] = theirs[sources[i]]
	}
	send := mpi.IsendBox(c, ours, from, peer, 5)
	status, err := mpi.IrecvBox(c, got, into, mpi.AnySource, mpi.AnyTag).Wait(ctx)
	require.NoError(t, second(send.Wait(ctx)))
	if len(sources) > len(targets) {
		require.ErrorIs(t, err, mpi.ErrTruncated)
	} else {
		require.NoError(t, err)
	}
	require.Equal(t, mpi.Status{Source: peer, Tag: 5, Count: stored}, status)
	require.True(t, slices.Equal(want, got), "%T from %v into %v", got, from, into)
}

// bigColumns is a box that is not contiguous, and that no transport sends eagerly.
var bigColumns = mpi.Box{Dims: []int{large, 3}, Start: []int{0, 1}, Count: []int{large, 1}}

// middleColumn is the elements 1 and 4 of six.
var middleColumn = mpi.Box{Dims: []int{2, 3}, Start: []int{0, 1}, Count: []int{2, 1}}

func TestBoxesAgreeWithTheModel(t *testing.T) {
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		r := rand.New(rand.NewPCG(1, 2))
		for range 25 {
			for _, trial := range []func(context.Context, *testing.T, *mpi.Comm, mpi.Box, mpi.Box){
				boxTrial[byte], boxTrial[int16], boxTrial[[3]byte], boxTrial[int32], boxTrial[int64], boxTrial[[5]int64],
			} {
				a, b := drawBox(r), drawBox(r)
				trial(ctx, t, world, a, a)
				trial(ctx, t, world, a, b)
			}
		}
		boxTrial[int64](ctx, t, world, bigColumns, bigColumns)
		return nil
	})
}

func TestBoxesMatchPlainMessages(t *testing.T) {
	onEveryProtocol(t, 1, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		array, pair := sequence(0, 6), make([]int64, 2)
		require.NoError(t, mpi.WaitAll(ctx, mpi.IsendBox(c, array, middleColumn, 0, 0), mpi.Irecv(c, pair, 0, 0)))
		assert.Equal(t, []int64{1, 4}, pair)

		send := mpi.Isend(c, []float64{1, 2}, 0, 3)
		status, err := mpi.IrecvBox(c, array, middleColumn, mpi.AnySource, 3).Wait(ctx)
		assert.ErrorIs(t, err, mpi.ErrType)
		assert.ErrorContains(t, err, "mpi: IrecvBox from any rank: ")
		assert.Equal(t, mpi.Status{Tag: 3}, status)
		assert.Equal(t, sequence(0, 6), array)

		ragged := mpi.Isend(c, raw.Bytes([]int64{7, 8})[:9], 0, 0)
		status, err = mpi.IrecvBox(c, array, middleColumn, 0, 0).Wait(ctx)
		assert.ErrorContains(t, err, "not a whole number")
		assert.Equal(t, 1, status.Count)
		assert.Equal(t, []int64{0, 7, 2, 3, 8, 5}, array)
		return mpi.WaitAll(ctx, send, ragged)
	})
}

func TestBadBoxesAreRefusedAndNothingIsSent(t *testing.T) {
	const most = math.MaxInt
	box := func(dims, start, count []int) mpi.Box { return mpi.Box{Dims: dims, Start: start, Count: count} }
	onRanks(t, 1, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		array := sequence(0, 6)
		for text, b := range map[string]mpi.Box{
			"2 Dims, but 1 Start":      box([]int{2, 3}, []int{0}, []int{1, 1}),
			"outside dimension 1":      box([]int{2, 3}, []int{0, 2}, []int{1, 2}),
			"from -1 on":               box([]int{6}, []int{-1}, []int{1}),
			"of -1 elements":           box([]int{6}, []int{1}, []int{-1}),
			"whose extent is 6":        box([]int{6}, []int{most}, []int{most}),
			"extent -2 of dimension 0": box([]int{-2, -3}, []int{0, 0}, []int{0, 0}),
			"overflows":                box([]int{1<<62 + 1, 4, 6}, []int{0, 0, 0}, []int{1, 1, 1}),
			"its extents need 8":       box([]int{2, 4}, []int{0, 0}, []int{1, 1}),
			"its extents need 1":       {},
		} {
			assert.Regexp(t, "^mpi: IsendBox to rank 0: .*"+text, second(mpi.IsendBox(c, array, b, 0, 0).Wait(ctx)))
			assert.Regexp(t, "^mpi: IrecvBox from rank 0: .*"+text, second(mpi.IrecvBox(c, array, b, 0, 0).Wait(ctx)))
		}
		assert.ErrorContains(t, second(mpi.IsendBox(nil, array, middleColumn, 0, 0).Wait(ctx)), "nil or zero communicator")
		assert.ErrorContains(t, second(mpi.IrecvBox(c, array, middleColumn, 1, 0).Wait(ctx)), "IrecvBox from rank 1: no such rank")
		assert.ErrorContains(t, second(mpi.IsendBox(c, array, middleColumn, 0, -1).Wait(ctx)), "tag -1 is negative")
		assert.ErrorContains(t, second(mpi.IrecvBox(c, make([]string, 6), middleColumn, 0, 0).Wait(ctx)), "holds pointers")

		assert.NoError(t, second(mpi.IsendBox(c, array, middleColumn, mpi.NoRank, 0).Wait(ctx)))
		status, err := mpi.IrecvBox(c, array, middleColumn, mpi.NoRank, 0).Wait(ctx)
		assert.NoError(t, err)
		assert.Equal(t, mpi.Status{Source: mpi.NoRank, Tag: mpi.AnyTag}, status)

		require.NoError(t, mpi.Send(ctx, c, []int64{42}, 0, 9))
		got, _, err := mpi.RecvAlloc[int64](ctx, c, 0, mpi.AnyTag)
		assert.Equal(t, []int64{42}, got)
		return err
	})
}

func TestCancelledBoxesHaveNoEffect(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		array := sequence(0, 3*large)
		err := second(mpi.IsendBox(world, array, bigColumns, 0, 0).Wait(cancelled(ctx)))
		assert.EqualError(t, err, "mpi: IsendBox to rank 0: context canceled")
		err = second(mpi.IrecvBox(world, array, bigColumns, 0, 0).Wait(soon(ctx, t)))
		assert.EqualError(t, err, "mpi: IrecvBox from rank 0: context deadline exceeded")

		c, err := world.Dup(ctx)
		require.NoError(t, err)
		reqs := []mpi.Request{mpi.IrecvBox(c, array, bigColumns, 0, 0), mpi.IsendBox(c, sequence(1, 3*large), bigColumns, 0, 1)}
		require.NoError(t, c.Close(ctx))
		for _, r := range reqs {
			assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrClosed)
		}
		assert.Equal(t, sequence(0, 3*large), array)
		return nil
	})
}

// So many requests make WaitAny mark them.
func TestWaitAnyFindsBoxes(t *testing.T) {
	const n = 300
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		column := func(i int) mpi.Box { return mpi.Box{Dims: []int{2, n}, Start: []int{0, i}, Count: []int{2, 1}} }
		if world.Rank() == 1 {
			for _, i := range rand.New(rand.NewPCG(3, 4)).Perm(n) {
				r := mpi.IsendBox(world, sequence(0, 2*n), column(i), 0, i)
				for !r.Test() {
					runtime.Gosched()
				}
				require.NoError(t, errors.Join(second(r.Wait(ctx)), second(mpi.Recv[byte](ctx, world, nil, 0, 0))))
			}
			return nil
		}
		array, reqs := make([]int64, 2*n), make([]mpi.Request, n)
		for i := range reqs {
			reqs[i] = mpi.IrecvBox(world, array, column(i), 1, i)
		}
		for range reqs {
			i, status, err := mpi.WaitAny(ctx, reqs)
			require.NoError(t, err)
			assert.Equal(t, mpi.Status{Source: 1, Tag: i, Count: 2}, status)
			assert.Equal(t, int64(n+i), array[n+i])
			require.NoError(t, mpi.Send[byte](ctx, world, nil, 1, 0))
		}
		return nil
	})
}
