package sim

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/osc"
)

func TestAnAllocateThatFailsEarlyConnectsToFewRanks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 32
		c := newCrowd(t, rand.New(rand.NewPCG(0, 0)), size, "64M")
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, err := osc.Allocate[int64](cancelled, c.worlds[5], 1)
		require.ErrorIs(t, err, context.Canceled)
		c.run(nil)
		_, peers := c.cost()
		assert.LessOrEqual(t, peers, bits.Len(size-1))
		for _, world := range c.worlds {
			_, err := osc.Allocate[int64](ctx, world, 1)
			assert.ErrorContains(t, err, "failed on rank 5")
		}
	})
}

// Whenever a rank cancels its Allocate, each of the others fails too, or does once it waits for that rank.
func TestNoRankWaitsForOneThatCancelsAllocate(t *testing.T) {
	var lateFailures atomic.Int32
	eachCrowd(t, func(t *testing.T, random *rand.Rand) {
		size := 2 + random.IntN(5)
		c, quitter, resident := newCrowd(t, random, size, "64M"), random.IntN(size), random.IntN(2) == 0
		var options []osc.Option
		if resident {
			options = append(options, osc.Resident())
		}
		cancellable, cancel := context.WithCancel(ctx)
		defer cancel()
		results := make(chan error, size)
		for id, world := range c.worlds {
			go func() {
				opening := ctx
				if id == quitter {
					opening = cancellable
				}
				w, err := osc.Allocate[int64](opening, world, 1, options...)
				for to := 0; to < size && err == nil && id == quitter && !resident; to++ {
					err = errors.Join(w.Append(ctx, []int64{1}, to), w.Flush(ctx, to))
				}
				if err == nil && !resident {
					err = w.WaitAppended(ctx, 1)
				}
				if err == nil {
					err = w.Fence(ctx)
				}
				if err != nil && w != nil {
					lateFailures.Add(1)
				}
				results <- err
			}()
		}
		steps := random.IntN(40 * size)
		c.run(func() {
			if steps--; steps < 0 {
				cancel()
				c.settle()
			}
		})
		require.Len(t, results, size)
		failed := <-results != nil
		for range size - 1 {
			assert.Equal(t, failed, <-results != nil)
		}
	})
	if *oneSeed < 0 && *seeds >= 150 {
		assert.Positive(t, lateFailures.Load(), "Allocate never failed on some ranks only")
	}
}

// The news of a death may come together with the last message of the call.
func TestAWorkerKnowsOfADeathDuringItsMaking(t *testing.T) {
	eachCrowd(t, func(t *testing.T, random *rand.Rand) {
		size := 2 + random.IntN(3)
		c, victim := newCrowd(t, random, size, "64M"), random.IntN(size)
		results := make(chan error, size)
		for id, world := range c.worlds {
			go func() {
				w, err := world.Worker(ctx)
				if err == nil {
					_, err = dpu.Irecv(w, make([]byte, 1), 0, 0, 0).Wait(ctx)
				}
				if id != victim {
					results <- err
				}
			}()
		}
		die := func() {
			if c.dead(victim) {
				return
			}
			c.net.modules[victim].dead = true
			for id := range size {
				if id != victim {
					for l := c.net.modules[victim].out[id]; l.pushed > 0; {
						l.deliver()
					}
					c.rank(id).RankFailed(victim, errors.New("killed"))
				}
			}
			c.settle()
		}
		steps := random.IntN(4 * size)
		c.run(func() {
			if steps--; steps < 0 {
				die()
			}
		})
		die()
		c.run(nil)
		require.Len(t, results, size-1)
		for range size - 1 {
			assert.ErrorIs(t, <-results, mpi.ErrPeerFailed)
		}
	})
}
