package osc_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func TestUpdatesComeAfterAScatter(t *testing.T) {
	each(t, andResident(everySetup()), 2, func(r member) {
		w, got := open[int](r, 1), []int{0}
		value := 0
		for to := range r.n * r.me {
			for name, read := range map[string]func() (int, error){
				"FetchOp":     func() (int, error) { return w.FetchOp(r.ctx, 0, to, 0, mpi.Sum) },
				"Prod":        func() (int, error) { return w.FetchOp(r.ctx, 1, to, 0, mpi.Prod) },
				"CompareSwap": func() (int, error) { return w.CompareSwap(r.ctx, -1, -1, to, 0) },
				"GetAccumulate": func() (int, error) {
					err := w.GetAccumulate(r.ctx, nil, got, to, 0, mpi.NoOp)
					return got[0], err
				},
				"Gather": func() (int, error) {
					err := w.Gather(r.ctx, got, to, []int{0})
					return got[0], err
				},
				"Accumulate": func() (int, error) {
					r.must(errors.Join(w.Accumulate(r.ctx, []int{-1}, to, 0, mpi.Prod), w.Flush(r.ctx, to), w.Get(r.ctx, got, to, 0)))
					return -got[0], nil
				},
			} {
				value++
				r.must(w.Scatter(r.ctx, []int{value}, to, []int{0}, mpi.Replace))
				old, err := read()
				r.must(err)
				assert.Equal(r, value, old, "%s on rank %d", name, to)
			}
		}
		r.must(w.Close(r.ctx))
	})
}

// The target is stalled, so a worker that maps its window could apply the scatter first.
func TestAScatterComesAfterAnAccumulate(t *testing.T) {
	eachJob(t, everySetup(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1)
			if r.me == 1 {
				pause.undergo(r)
			} else {
				r.must(errors.Join(w.Scatter(r.ctx, []int{1}, 1, []int{0}, mpi.Replace), w.Put(r.ctx, nil, 1, 0), w.Flush(r.ctx, 1)))
				pause.begin(r)
				r.must(w.Accumulate(r.ctx, []int{2}, 1, 0, mpi.Replace))
				done := make(chan error, 1)
				go func() { done <- errors.Join(w.Scatter(r.ctx, []int{3}, 1, []int{0}, mpi.Replace), w.Flush(r.ctx, 1)) }()
				r.until(func() bool { return len(done) > 0 || r.sleeps() })
				pause.end()
				r.must(<-done)
			}
			r.must(w.Fence(r.ctx))
			assert.Equal(r, 3*r.me, w.Local()[0])
			r.must(w.Close(r.ctx))
		}
	})
}

func TestGatherOfLargeElementsComesAfterAnAccumulate(t *testing.T) {
	type large [1000]int
	each(t, directSetups(), 2, func(r member) {
		w, got := open[large](r, 1), make([]large, 1)
		for i := range 20 * r.me {
			r.must(errors.Join(w.Accumulate(r.ctx, []large{{999: 1}}, 0, 0, mpi.Sum), w.Gather(r.ctx, got, 0, []int{0})))
			require.Equal(r, i+1, got[0][999])
		}
		r.must(w.Close(r.ctx))
	})
}

// The target is stalled, so a call that waited for it would hang.
func TestUpdatesThatAreNotMixedDoNotWait(t *testing.T) {
	eachJob(t, tcp(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			scattered, accumulated := open[int](r, 4), open[int](r, 4)
			one := []int{1}
			if r.me == 1 {
				pause.undergo(r)
			} else {
				r.must(errors.Join(scattered.Accumulate(r.ctx, one, 1, 0, mpi.Sum), scattered.Flush(r.ctx, 1)))
				r.must(errors.Join(accumulated.Scatter(r.ctx, one, 1, []int{0}, mpi.Sum), accumulated.Flush(r.ctx, 1)))
				pause.begin(r)
				for range 3 {
					r.must(scattered.PutStrided(r.ctx, []int{1, 1}, 1, 1, osc.Strides{Count: 2, Len: 1, Local: 1, Remote: 2}))
					r.must(scattered.Scatter(r.ctx, one, 1, []int{0}, mpi.Sum))
					r.must(errors.Join(accumulated.Append(r.ctx, nil, 1), accumulated.Accumulate(r.ctx, one, 1, 0, mpi.Sum)))
				}
				pause.end()
			}
			r.must(errors.Join(scattered.Fence(r.ctx), accumulated.Fence(r.ctx)))
			assert.Equal(r, slices.Repeat([]int{4 * r.me}, 2), []int{scattered.Local()[0], accumulated.Local()[0]})
			r.must(errors.Join(scattered.Close(r.ctx), accumulated.Close(r.ctx)))
		}
	})
}

func TestWaitingForAScatterLeavesDropsToTheFlush(t *testing.T) {
	each(t, tcp(), 1, func(r member) {
		w := open[int](r, 1)
		r.must(errors.Join(w.Append(r.ctx, []int{1, 2}, 0), w.Scatter(r.ctx, []int{1}, 0, []int{0}, mpi.Sum)))
		r.must(second(w.FetchOp(r.ctx, 1, 0, 0, mpi.Sum)))
		assert.ErrorIs(r, w.Flush(r.ctx, 0), osc.ErrFull)
		r.must(w.Close(r.ctx))
	})
}
