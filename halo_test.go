package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A tiling is an array cut into uneven blocks, one for each rank of a grid.
type tiling struct {
	grid *mpi.Grid
	// inner has, for each dimension, the inner extent at each coordinate.
	inner   [][]int
	width   int
	corners bool
}

func drawTiling(r *rand.Rand, grid *mpi.Grid, width int, corners bool) tiling {
	tl := tiling{grid: grid, width: width, corners: corners}
	for _, ranks := range grid.Dims() {
		extents := make([]int, ranks)
		for i := range extents {
			extents[i] = width + r.IntN(3)
		}
		tl.inner = append(tl.inner, extents)
	}
	return tl
}

func (tl tiling) dims(rank int) (dims []int) {
	for dim, x := range tl.grid.CoordsOf(rank) {
		dims = append(dims, tl.inner[dim][x]+2*tl.width)
	}
	return dims
}

// source returns the rank and the offset of the cell that an exchange copies to one of this rank's, or NoRank.
func (tl tiling) source(at []int) (rank, offset int) {
	coords, own, beyond := tl.grid.Coords(), tl.grid.Coords(), 0
	for dim, x := range at {
		if x < tl.width {
			coords[dim]--
			beyond++
		} else if x >= tl.width+tl.inner[dim][own[dim]] {
			coords[dim]++
			beyond++
		}
	}
	rank = made(tl.grid.RankAt(coords...))
	if rank == mpi.NoRank || beyond == 0 || beyond > 1 && !tl.corners {
		return mpi.NoRank, 0
	}
	for dim, extent := range tl.dims(rank) {
		x := at[dim]
		if coords[dim] < own[dim] {
			x += extent - 2*tl.width
		} else if coords[dim] > own[dim] {
			x -= tl.inner[dim][own[dim]]
		}
		offset = offset*extent + x
	}
	return rank, offset
}

// haloCase returns this rank's array for a seed, and what an exchange must make of it.
func haloCase[T any](tl tiling, seed int) (array, want []T) {
	arrays := map[int][]T{}
	of := func(rank int) []T {
		if arrays[rank] == nil {
			arrays[rank] = noise[T](uint64(seed<<16+rank), cellCount(tl.dims(rank)))
		}
		return arrays[rank]
	}
	array = of(tl.grid.Rank())
	want = slices.Clone(array)
	for i, at := range everyCell(tl.dims(tl.grid.Rank())) {
		if rank, offset := tl.source(at); rank != mpi.NoRank {
			want[i] = of(rank)[offset]
		}
	}
	return array, want
}

func haloOf[T any](ctx context.Context, t *testing.T, tl tiling) *mpi.Halo[T] {
	h, err := mpi.NewHalo[T](ctx, tl.grid, tl.dims(tl.grid.Rank()), tl.width, tl.corners)
	require.NoError(t, err)
	return h
}

func haloTrial[T comparable](ctx context.Context, t *testing.T, tl tiling) {
	h := haloOf[T](ctx, t, tl)
	for seed := range 2 {
		array, want := haloCase[T](tl, seed)
		status, err := h.Start(array).Wait(ctx)
		require.NoError(t, err)
		require.Zero(t, status)
		require.True(t, slices.Equal(want, array), "%T with %+v", array, tl)
	}
}

func TestHaloAgreesWithTheModel(t *testing.T) {
	trials := []func(context.Context, *testing.T, tiling){
		haloTrial[byte], haloTrial[int64], haloTrial[[3]byte], haloTrial[int32], haloTrial[[2]int64], haloTrial[int16], haloTrial[[5]int32],
	}
	for seed, dims := range [][]int{
		{1}, {2}, {3}, {1, 1}, {2, 2}, {3, 2}, {1, 1, 1}, {2, 1, 3}, {2, 2, 2}, {1, 1, 1, 2}, {1, 3, 1, 1},
	} {
		t.Run(fmt.Sprint(dims), func(t *testing.T) {
			onEveryProtocol(t, cellCount(dims), func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				r := rand.New(rand.NewPCG(uint64(seed), 0))
				for round := range 3 {
					periodic := make([]bool, len(dims))
					for i := range periodic {
						periodic[i] = round == 0 || round == 1 && r.IntN(2) == 0
					}
					grid := made(mpi.NewGrid(ctx, world, dims, periodic))
					for width := range min(4, 7-len(dims)) {
						for _, corners := range []bool{false, true} {
							trials[r.IntN(len(trials))](ctx, t, drawTiling(r, grid, width, corners))
						}
					}
				}
				return nil
			})
		})
	}
}

func TestHaloCutsLargeFacesAlikeOnUnevenBlocks(t *testing.T) {
	onEveryProtocol(t, 4, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		grid := made(mpi.NewGrid(ctx, world, []int{2, 1, 2}, []bool{true, false, true}))
		haloTrial[[15]int64](ctx, t, tiling{grid, [][]int{{7, 11}, {13}, {9, 6}}, 2, true})
		return nil
	})
}

// ringOf lays the ranks on a ring, with blocks of 2 by n cells.
func ringOf(ctx context.Context, world *mpi.Comm, n int) tiling {
	grid := made(mpi.NewGrid(ctx, world, []int{0, 1}, []bool{true, true}))
	return tiling{grid, [][]int{slices.Repeat([]int{2}, world.Size()), {n}}, 1, true}
}

// slabsOf is ringOf in the other dimension, so that the large faces are not contiguous.
func slabsOf(ctx context.Context, world *mpi.Comm, n int) tiling {
	grid := made(mpi.NewGrid(ctx, world, []int{1, 0}, []bool{false, true}))
	return tiling{grid, [][]int{{n}, slices.Repeat([]int{2}, world.Size())}, 1, false}
}

// Nothing calls the library between Start and the moment when both ranks' ghost cells are full.
func TestHaloFinishesWhileTheRanksCompute(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("it looks at ghost cells while they are written")
	}
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, tl := range []tiling{ringOf(ctx, world, large), slabsOf(ctx, world, large)} {
			array, want := haloCase[int64](tl, 0)
			r := haloOf[int64](ctx, t, tl).Start(array)
			for !slices.Equal(want, array) && ctx.Err() == nil {
				runtime.Gosched()
			}
			require.NoError(t, errors.Join(ctx.Err(), second(r.Wait(ctx))))
		}
		return nil
	})
}

func TestHalosMatchNothingElse(t *testing.T) {
	const n = 140 // enough for WaitAny to mark the requests
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		tl := ringOf(ctx, world, 3)
		word := []int64{0}
		wildcard := mpi.Irecv(tl.grid.Comm, word, mpi.AnySource, mpi.AnyTag)
		halos, arrays, wants, reqs := make([]*mpi.Halo[int64], n), make([][]int64, n), make([][]int64, n), make([]mpi.Request, n)
		for i := range halos {
			halos[i] = haloOf[int64](ctx, t, tl)
			arrays[i], wants[i] = haloCase[int64](tl, i)
		}
		for _, i := range rand.New(rand.NewPCG(uint64(world.Rank()), 0)).Perm(n) {
			reqs[i] = halos[i].Start(arrays[i])
		}
		for range reqs {
			i, _, err := mpi.WaitAny(ctx, reqs)
			require.NoError(t, err)
			assert.Equal(t, wants[i], arrays[i])
		}
		var running sync.WaitGroup
		for i, h := range halos[:8] {
			running.Go(func() {
				for seed := range 10 {
					array, want := haloCase[int64](tl, 10*i+seed)
					assert.NoError(t, mpi.WaitAll(ctx, h.Start(array)))
					assert.Equal(t, want, array)
				}
			})
		}
		running.Wait()
		require.NoError(t, mpi.WaitAll(ctx, mpi.Isend(tl.grid.Comm, []int64{42}, 1-world.Rank(), 0), wildcard))
		assert.Equal(t, []int64{42}, word)
		return nil
	})
}

func TestNewHaloReportsADisagreementOnEveryRank(t *testing.T) {
	onEveryProtocol(t, 4, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		grid := made(mpi.NewGrid(ctx, world, []int{4, 1}, nil))
		last := world.Rank() / 3
		const prefix = "mpi: NewHalo: ranks 2 and 3 disagree on "
		assert.EqualError(t, second(mpi.NewHalo[int](ctx, grid, []int{6, 6 + last}, 1, false)), prefix+"the extents of their common face: [_ 6] against [_ 7]")
		assert.EqualError(t, second(mpi.NewHalo[int](ctx, grid, []int{6, 6}, last, false)), prefix+"the width: 0 against 1")
		assert.EqualError(t, second(mpi.NewHalo[int](ctx, grid, []int{6, 6}, 1, last == 1)), prefix+"corners: false against true")
		var err error
		if last == 1 {
			_, err = mpi.NewHalo[float64](ctx, grid, []int{6, 6}, 1, false)
		} else {
			_, err = mpi.NewHalo[int64](ctx, grid, []int{6, 6}, 1, false)
		}
		assert.EqualError(t, err, prefix+"the element type: int64 against float64")
		assert.ErrorIs(t, err, mpi.ErrType)
		return second(mpi.NewHalo[int](ctx, grid, []int{6 + last, 6}, 1, false))
	})
}

func TestMisusedNewHaloFailsOnEveryRank(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, c := range []struct {
			text  string
			dims  []int
			width int
		}{
			{"dims has length 1, and needs 2", []int{6}, 1},
			{"width -1 is negative", []int{6, 6}, -1},
			{"width 2 is larger than what the ghost cells leave of extent 5 in dimension 1", []int{6, 5}, 2},
			{"is larger than", []int{6, 6}, math.MaxInt},
			{"extent -6 of dimension 1 is negative", []int{6, -6}, 0},
			{"overflows", []int{1 << 31, 1 << 31}, 1},
		} {
			if world.Rank() != 1 {
				c.dims, c.width = []int{6, 6}, 1
			}
			grid := made(mpi.NewGrid(ctx, world, []int{3, 1}, nil))
			require.NoError(t, world.Barrier(ctx))
			h, err := mpi.NewHalo[int64](ctx, grid, c.dims, c.width, true)
			assert.Nil(t, h)
			assert.Regexp(t, "^mpi: NewHalo: .*"+c.text, err)
		}
		grid := made(mpi.NewGrid(ctx, world, []int{3}, nil))
		assert.ErrorContains(t, second(mpi.NewHalo[string](ctx, grid, []int{3}, 1, true)), "holds pointers")
		for _, g := range []*mpi.Grid{nil, {}} {
			assert.EqualError(t, second(mpi.NewHalo[int](ctx, g, nil, 1, true)), "mpi: NewHalo: nil or zero grid")
		}
		return nil
	})
}

func TestMisusedStartHasNoEffect(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, h := range []*mpi.Halo[int]{nil, {}} {
			assert.EqualError(t, second(h.Start(nil).Wait(ctx)), "mpi: Halo.Start: nil or zero halo")
		}
		tl := ringOf(ctx, world, 3)
		vast := made(mpi.NewHalo[byte](ctx, tl.grid, []int{1 << 30, 1 << 30}, 1<<28, true))
		assert.ErrorContains(t, second(vast.Start(nil).Wait(ctx)), "array has length 0")

		h := haloOf[int64](ctx, t, tl)
		for seed := range 2 {
			array, want := haloCase[int64](tl, seed)
			assert.EqualError(t, second(h.Start(array[1:]).Wait(ctx)), "mpi: Halo.Start: array has length 19, and its extents need 20")
			r := h.Start(array)
			for seed == 1 && !r.Test() {
				runtime.Gosched()
			}
			assert.EqualError(t, second(h.Start(array).Wait(ctx)), "mpi: Halo.Start: the previous exchange has not been waited for")
			require.NoError(t, second(r.Wait(ctx)))
			assert.EqualError(t, second(r.Wait(ctx)), "mpi: Halo.Start: request already waited for")
			assert.Equal(t, want, array)
		}
		return nil
	})
}

// exchangeUntilFailure returns the error that ends a loop of exchanges.
func exchangeUntilFailure(ctx context.Context, h *mpi.Halo[int64], array []int64) (err error) {
	for err == nil {
		_, err = h.Start(array).Wait(ctx)
	}
	return err
}

func TestACancelledExchangeFailsItsHaloEverywhereAndNoOther(t *testing.T) {
	onEveryProtocol(t, 5, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, tl := range []tiling{ringOf(ctx, world, 3), slabsOf(ctx, world, 2500)} {
			other, h := haloOf[int64](ctx, t, tl), haloOf[int64](ctx, t, tl)
			array, _ := haloCase[int64](tl, 0)
			require.NoError(t, second(h.Start(array).Wait(ctx)), "an earlier exchange finishes")
			if world.Rank() == 0 {
				err := second(h.Start(array).Wait(cancelled(ctx)))
				assert.ErrorIs(t, err, context.Canceled)
				assert.Regexp(t, `^mpi: Halo.Start: receive from rank \d: context canceled`, err)
			}
			require.NoError(t, world.Barrier(ctx))
			assert.ErrorContains(t, exchangeUntilFailure(ctx, h, array), "the halo failed on rank 0: ")

			array, want := haloCase[int64](tl, 1)
			require.NoError(t, second(other.Start(array).Wait(ctx)))
			assert.True(t, slices.Equal(want, array))
			runtime.KeepAlive(h)
		}
		return nil
	})
}

func TestAHaloEndsWithItsGrid(t *testing.T) {
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		tl := ringOf(ctx, world, 3)
		pending, idle := haloOf[int64](ctx, t, tl), haloOf[int64](ctx, t, tl)
		array, _ := haloCase[int64](tl, 0)
		if world.Rank() == 0 {
			r := pending.Start(array)
			require.NoError(t, tl.grid.Close(ctx))
			assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrClosed)
			assert.ErrorIs(t, second(mpi.NewHalo[int](ctx, tl.grid, []int{3, 3}, 1, true)), mpi.ErrClosed)
		}
		assert.ErrorIs(t, second(idle.Start(array).Wait(ctx)), mpi.ErrClosed)
		defer runtime.KeepAlive(pending)
		return world.Barrier(ctx)
	})
}

func TestADeathReachesEveryRankOfAHalo(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		var ready sync.WaitGroup
		ready.Add(5)
		keepGoing(t, transport, oneHost(5), func(ctx context.Context, world *mpi.Comm) {
			tl := slabsOf(ctx, world, large)
			h, array := haloOf[int64](ctx, t, tl), make([]int64, cellCount(tl.dims(world.Rank())))
			ready.Done()
			ready.Wait()
			if world.Rank() == 2 {
				r := mpi.IrecvBox(world, make([]int64, 6), middleColumn, 0, 0)
				defer func() { assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrPeerFailed) }()
			}
			if world.Rank() == 0 {
				kill(world)
			} else {
				assert.ErrorIs(t, exchangeUntilFailure(ctx, h, array), mpi.ErrPeerFailed)
			}
			runtime.KeepAlive(h)
		})
	})
}

// A dropped halo closes its channel, which is all that it holds in the library. The neighbour can see that.
func TestADroppedHaloIsClosed(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		tl := ringOf(ctx, world, 3)
		array, want := haloCase[int64](tl, 0)
		h := haloOf[int64](ctx, t, tl)
		if world.Rank() == 0 {
			r := h.Start(array)
			runtime.GC() // which must not end an exchange that is under way
			require.NoError(t, errors.Join(world.Barrier(ctx), second(r.Wait(ctx))))
			assert.Equal(t, want, array)
			return world.Barrier(ctx)
		}
		require.NoError(t, errors.Join(world.Barrier(ctx), second(h.Start(array).Wait(ctx))))
		r := h.Start(array)
		for !r.Test() && ctx.Err() == nil {
			runtime.GC()
		}
		assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrClosed)
		return world.Barrier(ctx)
	})
}

func TestHalosAndBoxesDoNotAllocate(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector makes sync.Pool forget")
	}
	const runs = 100
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		exchange := func(tl tiling) func() error {
			h, array := haloOf[int64](ctx, t, tl), make([]int64, cellCount(tl.dims(c.Rank())))
			return func() error { return second(h.Start(array).Wait(ctx)) }
		}
		array := sequence(0, 6)
		for i, run := range []func() error{
			exchange(ringOf(ctx, c, 3)), exchange(slabsOf(ctx, c, 2500)),
			func() error {
				first := mpi.Box{Dims: []int{2, 3}, Start: []int{0, 0}, Count: []int{2, 1}}
				return mpi.WaitAll(ctx, mpi.IrecvBox(c, array, first, 1-c.Rank(), 0), mpi.IsendBox(c, array, middleColumn, 1-c.Rank(), 0))
			},
		} {
			repeat := func() {
				for range runs {
					if err := run(); err != nil {
						require.NoError(t, err)
					}
				}
			}
			repeat()
			objects, _ := allocatedBy(ctx, t, c, repeat)
			assert.Zero(t, objects/runs, "case %d", i)
		}
		return nil
	})
}

// A face of two layers is cut within each, and the wraps have more rows than are copied at a time.
func TestHaloCutsThickFacesAndWrapsManyRows(t *testing.T) {
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		grid := made(mpi.NewGrid(ctx, world, []int{2, 1, 1}, []bool{true, true, true}))
		haloTrial[int64](ctx, t, tiling{grid, [][]int{{2, 3}, {259}, {11}}, 2, true})
		return nil
	})
}

func TestNewHaloQueuesBehindNonblockingCollectives(t *testing.T) {
	onEveryProtocol(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		tl := ringOf(ctx, world, 3)
		few, many := []int64{1}, slices.Repeat([]int64{1}, large)
		reqs := []mpi.Request{mpi.Iallreduce(tl.grid.Comm, many, many, mpi.Sum), mpi.Iallreduce(tl.grid.Comm, few, few, mpi.Sum)}
		haloTrial[int64](ctx, t, tl)
		require.NoError(t, mpi.WaitAll(ctx, reqs...))
		assert.Equal(t, []int64{3}, few)
		assert.True(t, slices.Equal(slices.Repeat(few, large), many))
		return nil
	})
}

func TestLeavingAfterTheLastWaitFailsNoNeighbour(t *testing.T) {
	onEveryProtocol(t, 4, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for round := range 4 {
			tl := slabsOf(ctx, world, []int{3, large}[round%2])
			array, want := haloCase[int64](tl, round)
			require.NoError(t, second(haloOf[int64](ctx, t, tl).Start(array).Wait(ctx)))
			switch round {
			case 0, 1:
				require.NoError(t, tl.grid.Close(ctx))
			case 2:
				runtime.GC()
			} // and after the last round the rank finishes
			assert.True(t, slices.Equal(want, array))
		}
		return nil
	})
}

func TestOneOfManyConcurrentStartsWins(t *testing.T) {
	onEveryProtocol(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		tl := slabsOf(ctx, world, 2500)
		h := haloOf[int64](ctx, t, tl)
		array, want := haloCase[int64](tl, 0)
		reqs := make([]mpi.Request, 4)
		var starting sync.WaitGroup
		for i := range reqs {
			starting.Go(func() { reqs[i] = h.Start(array) })
		}
		starting.Wait()
		refused := 0
		for _, r := range reqs {
			if _, err := r.Wait(ctx); err != nil {
				assert.ErrorContains(t, err, "the previous exchange has not been waited for")
				refused++
			}
		}
		assert.Equal(t, len(reqs)-1, refused)
		assert.True(t, slices.Equal(want, array))
		return nil
	})
}

// Whichever way the race goes, nil means right, and the array is the caller's again.
func TestCancellingRacesWithAnExchange(t *testing.T) {
	onEveryProtocol(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		tl := slabsOf(ctx, world, 5000)
		for round := range 9 {
			h, waitCtx := haloOf[int64](ctx, t, tl), ctx
			if round%3 == world.Rank() {
				waitCtx = cancelled(ctx)
			}
			array, want := haloCase[int64](tl, round)
			if _, err := h.Start(array).Wait(waitCtx); err != nil {
				assert.ErrorContains(t, err, "context canceled")
			} else {
				assert.True(t, slices.Equal(want, array))
			}
			clear(array)
			require.NoError(t, world.Barrier(ctx))
			assert.False(t, slices.ContainsFunc(array, func(cell int64) bool { return cell != 0 }))
		}
		return nil
	})
}
