package mpi_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
)

// Each rank in turn is the only one to call the library once the collectives have been started.
func TestNonblockingCollectivesFinishWhileRanksCompute(t *testing.T) {
	const size = 5
	var finished sync.Map
	onPlacements(t, size, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		for waiter := range size {
			done, _ := finished.LoadOrStore([2]any{t, waiter}, make(chan struct{}))
			small, big := []int64{1}, slices.Repeat([]int64{1}, 5*large)
			requests := []mpi.Request{mpi.Iallreduce(world, small, small, mpi.Sum), mpi.Iallreduce(world, big, big, mpi.Sum), world.Ibarrier()}
			if world.Rank() != waiter {
				<-done.(chan struct{})
			}
			assert.NoError(t, mpi.WaitAll(ctx, requests...))
			if world.Rank() == waiter {
				close(done.(chan struct{}))
			}
			assert.Equal(t, []int64{size}, slices.Compact(append(big, small...)))
		}
	})
}

func TestCollectivesWorkWithTestAndWaitAny(t *testing.T) {
	const inFlight = 300 // more than WaitAny looks at in one step
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 0 {
			barrier := world.Ibarrier()
			assert.False(t, barrier.Test(), "the others have not started it")
			for rank := 1; rank < world.Size(); rank++ {
				require.NoError(t, mpi.Send[byte](ctx, world, nil, rank, 0))
			}
			for !barrier.Test() {
				runtime.Gosched()
			}
			require.NoError(t, second(barrier.Wait(cancelled(ctx))))
			assert.ErrorContains(t, second(barrier.Wait(ctx)), "mpi: Ibarrier: request already waited for")
		} else {
			require.NoError(t, second(mpi.Recv[byte](ctx, world, nil, 0, 0)))
			require.NoError(t, world.Barrier(ctx))
		}

		sums, requests := sequence(0, inFlight), make([]mpi.Request, inFlight)
		for i := range requests {
			requests[i] = mpi.Iallreduce(world, sums[i:i+1], sums[i:i+1], mpi.Sum)
		}
		for range inFlight {
			i, _, err := mpi.WaitAny(ctx, requests)
			require.NoError(t, err)
			assert.Equal(t, int64(3*i), sums[i])
		}
		return nil
	})
}

func TestCollectivesInFlightTakeNoGoroutines(t *testing.T) {
	const inFlight = 1000
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		require.NoError(t, world.Barrier(ctx))
		if world.Rank() == 1 {
			require.NoError(t, second(mpi.Recv[byte](ctx, world, nil, 0, 0)))
		}
		var requests []mpi.Request
		for range inFlight {
			requests = append(requests, world.Ibarrier())
		}
		if world.Rank() == 0 {
			assert.Less(t, runtime.NumGoroutine(), inFlight/10)
			require.NoError(t, mpi.Send[byte](ctx, world, nil, 1, 0))
		}
		return mpi.WaitAll(ctx, requests...)
	})
}

// The other ranks start nothing until rank 0 has given up on the second of its three collectives.
func TestCancellingACollectiveInFlightSparesTheEarlierOnes(t *testing.T) {
	onPlacements(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		c, err := world.Dup(ctx)
		require.NoError(t, err)
		if world.Rank() > 0 {
			require.NoError(t, world.Barrier(ctx))
		}
		sums := []int{1, 1}
		earlier, victim, later := mpi.Iallreduce(c, sums[:1], sums[:1], mpi.Sum), mpi.Iallreduce(c, sums[1:], sums[1:], mpi.Sum), c.Ibarrier()
		if world.Rank() == 0 {
			assert.EqualError(t, second(victim.Wait(soon(ctx, t))), "mpi: Iallreduce: context deadline exceeded")
		} else {
			assert.ErrorContains(t, second(victim.Wait(ctx)), "Iallreduce failed on rank 0")
		}
		assert.ErrorContains(t, second(later.Wait(ctx)), "mpi: Ibarrier: Iallreduce failed on rank 0")
		if world.Rank() == 0 {
			require.NoError(t, world.Barrier(ctx))
		}
		assert.NoError(t, second(earlier.Wait(ctx)))
		assert.Equal(t, []int{3, 1}, sums)
		assert.NoError(t, world.Barrier(ctx))
	})
}

func TestCollectivesInFlightFailOnEveryRank(t *testing.T) {
	sum := func(c *mpi.Comm, n int) mpi.Request {
		return mpi.Iallreduce(c, make([]int, n), make([]int, n), mpi.Sum)
	}
	onPlacements(t, 4, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		for _, fault := range []struct {
			text string
			odd  func(c *mpi.Comm) mpi.Request
		}{
			{"disagree on the length", func(c *mpi.Comm) mpi.Request { return sum(c, large) }},
			{"disagree on which collective comes next", func(c *mpi.Comm) mpi.Request { return mpi.Iscatterv[int](c, nil, nil, 0) }},
			{"root 9 is no rank", func(c *mpi.Comm) mpi.Request { return mpi.Ibcast[int](c, nil, 9) }},
		} {
			failsEverywhere(ctx, t, world, fault.text, func(c *mpi.Comm) error {
				earlier := sum(c, 1)
				var faulty mpi.Request
				if c.Rank() == 3 {
					faulty = fault.odd(c)
				} else {
					faulty = sum(c, 2)
				}
				assert.ErrorContains(t, second(c.Ibarrier().Wait(ctx)), fault.text)
				assert.NoError(t, second(earlier.Wait(ctx)))
				return second(faulty.Wait(ctx))
			})
		}
	})
}

// Each failure takes constant time, or this would take minutes.
func TestCancellingAmongVeryManyInFlight(t *testing.T) {
	const inFlight = 100_000
	keepGoing(t, bothLevels, oneHost(2), func(ctx context.Context, world *mpi.Comm) {
		c, err := world.Dup(ctx)
		require.NoError(t, err)
		other, err := world.Dup(ctx)
		require.NoError(t, err)
		if world.Rank() == 0 {
			requests := make([]mpi.Request, inFlight)
			for i := range requests {
				requests[i] = c.Ibarrier()
			}
			assert.ErrorIs(t, mpi.WaitAll(cancelled(ctx), requests[inFlight/2:]...), context.Canceled)
			assert.False(t, requests[inFlight/2-1].Test())
			// A blocking call stays at the end of the queue while those before it fail.
			for i := range requests {
				requests[i] = other.Ibarrier()
			}
			require.NoError(t, mpi.Send[byte](ctx, world, nil, 1, 0))
			assert.ErrorContains(t, other.Barrier(ctx), "Barrier failed on rank 1")
			assert.Error(t, mpi.WaitAll(ctx, requests...))
		} else {
			require.NoError(t, second(mpi.Recv[byte](ctx, world, nil, 0, 0)))
			assert.ErrorIs(t, other.Barrier(cancelled(ctx)), context.Canceled)
		}
		assert.NoError(t, world.Barrier(ctx))
	})
}

func boardsMapped() int {
	mappings, _ := os.ReadFile("/proc/self/maps") // without it there are no boards either
	return strings.Count(string(mappings), "gorun-board")
}

// The send to the other host cannot be withdrawn before the transports close.
func TestLeavingTheJobEndsTheCollectivesInFlight(t *testing.T) {
	before, left := boardsMapped(), make(chan struct{})
	var met sync.WaitGroup
	met.Add(3)
	keepGoing(t, bothLevels, []string{"a", "a", "b"}, func(ctx context.Context, world *mpi.Comm) {
		assert.NoError(t, world.Barrier(ctx))
		met.Done()
		met.Wait()
		if world.Rank() > 0 {
			<-left
			return
		}
		defer close(left)
		r := mpi.Ibcast(world, make([]int64, 8*large), 0)
		kill(world)
		assert.True(t, r.Test())
		assert.Error(t, second(r.Wait(ctx)))
	})
	assert.Equal(t, before, boardsMapped())
}

// One rank cancels, closes or misuses a call somewhere among several in flight. No call may hang or be wrong.
func TestAFaultAmongCollectivesInFlightGivesErrorsOrRightResults(t *testing.T) {
	const calls = 6
	names := slices.Sorted(maps.Keys(models))
	onPlacements(t, 5, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		for round := range uint64(12) {
			c, err := world.Dup(ctx)
			require.NoError(t, err)
			r := rand.New(rand.NewPCG(*seed, round))
			isVictim, fault, at := r.IntN(c.Size()) == c.Rank(), round%3, r.IntN(calls)
			var checks []func()
			for i := range calls {
				name, variant := names[r.IntN(len(names))], r.IntN(2) == 0
				tr := newTrial(ctx, c, r, r.IntN([]int{4, 3000, 150_000}[r.IntN(3)]))
				tr.nonblocking = true
				if isVictim && i == at && fault == 0 {
					assert.Error(t, mpi.Bcast(ctx, c, []int{1}, -1))
				}
				got, want, err := models[name](tr, variant)
				switch {
				case !isVictim || i != at:
				case fault == 1:
					_, waitErr := tr.request.Wait(cancelled(ctx))
					tr.request, err = mpi.Request{}, errors.Join(err, waitErr)
				case fault == 2:
					assert.NoError(t, c.Close(ctx))
				}
				checks = append(checks, func() {
					if err := errors.Join(err, second(tr.request.Wait(ctx))); err == nil || i < at && fault != 2 {
						assert.NoError(t, tr.verdict(name, variant, got, want, err), "round %d", round)
					}
					clear(got) // for the race detector, if anything still touches it
				})
			}
			for _, check := range slices.Backward(checks) {
				check()
			}
			require.NoError(t, world.Barrier(ctx))
		}
	})
}

func TestClosingEndsTheCollectivesInFlight(t *testing.T) {
	onPlacements(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		c, err := world.Dup(ctx)
		require.NoError(t, err)
		var requests []mpi.Request
		if world.Rank() < 2 { // rank 2 never joins
			requests = []mpi.Request{c.Ibarrier(), mpi.Ibcast(c, make([]int64, large), 0)}
		}
		if world.Rank() == 0 {
			require.NoError(t, c.Close(ctx))
		}
		for _, r := range requests {
			assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrClosed)
		}
		assert.NoError(t, world.Barrier(ctx))
	})
}

func TestADeathEndsTheCollectivesInFlight(t *testing.T) {
	for _, hosts := range []string{"aaaa", "aabb", "abcd"} {
		for victim := range 2 {
			keepGoing(t, bothLevels, strings.Split(hosts, ""), func(ctx context.Context, world *mpi.Comm) {
				if world.Rank() == victim {
					kill(world)
					return
				}
				buf := make([]int64, large)
				for _, r := range []mpi.Request{mpi.Iallreduce(world, buf, buf, mpi.Sum), world.Ibarrier()} {
					assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrPeerFailed)
				}
			})
		}
	}
}
