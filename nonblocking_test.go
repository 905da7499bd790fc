package mpi_test

import (
	"context"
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

func TestRanksThatAllOnlyWaitFindThatTheyDisagree(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		failsEverywhere(ctx, t, world, "disagree on the root", func(c *mpi.Comm) error {
			require.NoError(t, c.Barrier(ctx))
			return mpi.Bcast(ctx, c, []int{0}, (c.Rank()+1)%c.Size())
		})
		return nil
	})
}

func TestTwoRootsThatNobodyReadAreFoundByTheNextCollective(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		failsEverywhere(ctx, t, world, "disagree on", func(c *mpi.Comm) error {
			require.NoError(t, c.Barrier(ctx))
			return mpi.Bcast(ctx, c, []int{0}, c.Rank())
		})
		return nil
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
