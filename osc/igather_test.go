package osc_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// The sizes take one message, several, and more than may be under way at once.
var gatherSizes = []int{3, 20_000, 150_000}

func TestIgatherKeepsItsPlaceAmongUpdates(t *testing.T) {
	each(t, andResident(everySetup()), 2, func(r member) {
		w := open[int32](r, 2)
		one, updates := []int32{1}, 0
		scatter := func() error { return w.Scatter(r.ctx, one, r.next(), []int{1}, mpi.Sum) }
		accumulate := func() error { return w.Accumulate(r.ctx, one, r.next(), 1, mpi.Sum) }
		var requests []osc.Request
		var results [][]int32
		for _, n := range gatherSizes {
			for _, update := range []func() error{scatter, scatter, accumulate, accumulate} {
				dst := make([]int32, n)
				requests, results = append(requests, w.Igather(dst, r.next(), slices.Repeat([]int{1}, n))), append(results, dst)
				r.must(update())
				updates++
			}
		}
		// A flush finishes the first ones.
		r.must(errors.Join(w.Flush(r.ctx, r.next()), osc.WaitAll(r.ctx, requests...)))
		for i, dst := range results {
			assert.Equal(r, []int32{int32(i)}, slices.Compact(dst))
		}
		assert.ErrorIs(r, w.Igather(one, r.next(), []int{2}).Wait(r.ctx), osc.ErrRange)
		r.must(errors.Join(w.Igather(nil, r.next(), nil).Wait(r.ctx), w.Igather(one, mpi.NoRank, []int{9}).Wait(r.ctx), w.Fence(r.ctx)))
		assert.EqualValues(r, updates, own(r, w)[1])
		r.must(w.Close(r.ctx))
	})
}

func TestIgatherOfLargeElements(t *testing.T) {
	each(t, directSetups(), 2, func(r member) {
		w := open[[100]int](r, 3)
		w.Local()[2][99] = 1 + r.me
		r.must(w.Fence(r.ctx))
		dst := make([][100]int, 2)
		r.must(w.Igather(dst, r.next(), []int{2, 0}).Wait(r.ctx))
		assert.Equal(r, [][100]int{{99: 1 + r.next()}, {}}, dst)
		r.must(w.Close(r.ctx))
	})
}

// The target is stalled, so an Igather that waited would hang.
func TestACancelledIgatherLeavesItsBufferAlone(t *testing.T) {
	eachJob(t, tcp(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1)
			w.Local()[0] = 7
			r.must(w.Fence(r.ctx))
			var results [][]int
			if r.me == 1 {
				pause.undergo(r)
			} else {
				pause.begin(r)
				var requests []osc.Request
				for _, n := range slices.Concat(gatherSizes, gatherSizes) {
					dst := make([]int, n)
					requests, results = append(requests, w.Igather(dst, 1, make([]int, n))), append(results, dst)
				}
				for _, request := range slices.Backward(requests) {
					assert.False(r, request.Test())
					assert.ErrorIs(r, request.Wait(cancelled()), context.Canceled)
				}
				pause.end()
				old, err := w.FetchOp(r.ctx, 1, 1, 0, mpi.Sum)
				r.must(err)
				assert.Equal(r, 7, old)
			}
			r.must(w.Close(r.ctx))
			for _, dst := range results {
				assert.Equal(r, []int{0}, slices.Compact(dst))
			}
		}
	})
}
