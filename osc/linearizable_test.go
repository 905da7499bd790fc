package osc_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// A history records calls from all ranks of a job against one clock.
type history struct {
	clock atomic.Int64
	mu    sync.Mutex
	calls []porcupine.Operation
}

// A transition is a call's sequential meaning: whether its result suits a state, and the next state.
type transition func(state int64) (ok bool, next int64)

func (h *history) record(call func() transition) {
	start := h.clock.Add(1)
	step := call()
	end := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, porcupine.Operation{Call: start, Return: end, Input: step})
}

func (h *history) linearizable() bool {
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, input, _ any) (bool, any) { return input.(transition)(state.(int64)) },
	}, h.calls)
}

// checkHistories runs act over and over on two goroutines of three ranks, against a window of two elements.
func checkHistories(t *testing.T, setups []setup, act func(r member, w *osc.Window[int64], h *history, rng *rand.Rand)) {
	const goroutines, rounds = 2, 30
	eachJob(t, setups, 3, func(*testing.T) func(member) {
		var h history
		return func(r member) {
			w := open[int64](r, 2)
			var actors sync.WaitGroup
			for g := range goroutines {
				actors.Go(func() {
					rng := rand.New(rand.NewPCG(uint64(r.me), uint64(g)))
					for range rounds {
						act(r, w, &h, rng)
					}
				})
			}
			actors.Wait()
			r.must(w.Close(r.ctx))
			if r.me == 0 {
				assert.GreaterOrEqual(r, len(h.calls), r.n*goroutines*rounds)
				assert.True(r, h.linearizable())
			}
		}
	})
}

func TestTheCheckerFindsALostUpdate(t *testing.T) {
	var h history
	for range 2 {
		h.record(func() transition { return func(state int64) (bool, int64) { return state == 0, state + 1 } })
	}
	assert.False(t, h.linearizable())
}

func TestAtomicsAreLinearizable(t *testing.T) {
	checkHistories(t, andResident(everySetup()), func(r member, w *osc.Window[int64], h *history, rng *rand.Rand) {
		op, v, old := integerOps[rng.IntN(len(integerOps))], []int64{rng.Int64N(4)}, []int64{0}
		h.record(func() transition {
			var err error
			defer func() { assert.NoError(r, err) }()
			blind := false
			switch rng.IntN(6) {
			case 0:
				old[0], err = w.FetchOp(r.ctx, v[0], 0, 0, op)
			case 1:
				err = w.GetAccumulate(r.ctx, v, old, 0, 0, op)
			case 2:
				op, err = mpi.NoOp, w.Gather(r.ctx, old, 0, []int{0})
			case 3:
				blind, err = true, errors.Join(w.Accumulate(r.ctx, v, 0, 0, op), w.Flush(r.ctx, 0))
			case 4:
				blind, err = true, errors.Join(w.Scatter(r.ctx, v, 0, []int{0}, op), w.Flush(r.ctx, 0))
			default:
				expected := rng.Int64N(4)
				old[0], err = w.CompareSwap(r.ctx, expected, v[0], 0, 0)
				if old[0] == expected {
					op = mpi.Replace
				} else {
					op = mpi.NoOp
				}
			}
			return func(state int64) (bool, int64) { return blind || state == old[0], combine(op, state, v[0]) }
		})
	})
}

// The state is the number of shared holders, or -1 for an exclusive one. The data under the lock must hold too.
func TestLocksAreLinearizable(t *testing.T) {
	checkHistories(t, andResident(directSetups()), func(r member, w *osc.Window[int64], h *history, rng *rand.Rand) {
		lock, unlock := func() error { return w.Lock(r.ctx, 1, osc.Shared) }, func() error { return w.Unlock(r.ctx, 1) }
		weight := int64(1)
		switch rng.IntN(4) {
		case 0, 1:
			lock, weight = func() error { return w.Lock(r.ctx, 1, osc.Exclusive) }, -1
		case 2:
			lock, unlock = func() error { return w.LockAll(r.ctx) }, func() error { return w.UnlockAll(r.ctx) }
		}
		h.record(func() transition {
			assert.NoError(r, lock())
			return func(state int64) (bool, int64) { return state == 0 || state > 0 && weight > 0, state + weight }
		})
		pair := make([]int64, 2)
		assert.NoError(r, w.Get(r.ctx, pair, 1, 0))
		assert.Equal(r, pair[0], pair[1], "a writer's updates are not all there")
		if weight < 0 {
			assert.NoError(r, w.Put(r.ctx, []int64{pair[0] + 1}, 1, 0))
			assert.NoError(r, w.Scatter(r.ctx, []int64{1}, 1, []int{1}, mpi.Sum))
		}
		h.record(func() transition {
			assert.NoError(r, unlock())
			return func(state int64) (bool, int64) { return state*weight > 0, state - weight }
		})
	})
}
