package mpi_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/mpitest"
)

// afterYields calls f on another goroutine, a while from now.
func afterYields(running *sync.WaitGroup, yields int, f func()) {
	running.Go(func() {
		for range yields {
			runtime.Gosched()
		}
		f()
	})
}

func TestAShrinkThatTimedOutOnAllButOneCanBeTriedAgain(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		var timedOut sync.WaitGroup
		timedOut.Add(2)
		keepGoing(t, transport, oneHost(4), func(ctx context.Context, world *mpi.Comm) {
			switch world.Rank() {
			case 1:
				kill(world)
				return
			case 2:
				timedOut.Wait()
			default:
				short, cancel := context.WithTimeout(ctx, time.Millisecond)
				defer cancel()
				assert.ErrorIs(t, second(world.Shrink(short)), context.DeadlineExceeded)
				timedOut.Done()
			}
			rest, err := world.Shrink(ctx)
			require.NoError(t, err)
			assert.Equal(t, []int{0, 2, 3}, census(ctx, t, rest, world.Rank()))
		})
	})
}

// Contexts end, and a rank dies, at random steps. Those who are through close the old communicator at once.
func TestShrinkAgreesWhicheverTriesFail(t *testing.T) {
	const size = 5
	onEachTransport(t, func(t *testing.T, transport string) {
		r := rand.New(rand.NewPCG(*seed, 1))
		for range 15 {
			victim, yields := r.IntN(size), make([]int, size)
			for rank := range yields {
				yields[rank] = r.IntN(1 << r.IntN(10))
			}
			var duplicated, running sync.WaitGroup
			duplicated.Add(size)
			var views sync.Map
			keepGoing(t, transport, oneHost(size), func(ctx context.Context, world *mpi.Comm) {
				c, err := world.Dup(ctx)
				duplicated.Done()
				require.NoError(t, err)
				duplicated.Wait()
				if world.Rank() == victim {
					var dead sync.WaitGroup
					afterYields(&dead, yields[victim], func() { kill(world) })
					_, _ = c.Shrink(ctx)
					dead.Wait()
					return
				}
				short, cancel := context.WithCancel(ctx)
				afterYields(&running, yields[world.Rank()], cancel)
				rest, err := c.Shrink(short)
				if errors.Is(err, context.Canceled) {
					rest, err = c.Shrink(ctx)
				}
				require.NoError(t, errors.Join(err, c.Close(ctx)))
				agreed, _ := views.LoadOrStore("members", (*rank.Comm)(rest).Members())
				assert.Equal(t, agreed, (*rank.Comm)(rest).Members())
				for rest.Size() == size {
					rest, err = rest.Shrink(ctx)
					require.NoError(t, err)
				}
				assert.Equal(t, slices.Delete([]int{0, 1, 2, 3, 4}, victim, victim+1), census(ctx, t, rest, world.Rank()))
			})
			running.Wait()
		}
	})
}

func TestNobodyWaitsForARankThatGivesShrinkUp(t *testing.T) {
	through := make(chan struct{}, 2)
	keepGoing(t, "tcp", oneHost(3), func(ctx context.Context, world *mpi.Comm) {
		c, err := world.Dup(ctx)
		require.NoError(t, err)
		if world.Rank() == 0 {
			assert.ErrorIs(t, second(c.Shrink(cancelled(ctx))), context.Canceled)
			<-through
			<-through
			assert.NoError(t, c.Close(ctx))
			assert.ErrorIs(t, second(c.Shrink(ctx)), mpi.ErrClosed)
		} else {
			rest, err := c.Shrink(ctx)
			through <- struct{}{}
			require.NoError(t, err)
			// Rank 0 may close c before or after its own part of the agreement has ended.
			err = rest.Barrier(ctx)
			assert.ErrorIs(t, err, mpi.ErrClosed)
			assert.Regexp(t, "rank 0 (has closed|failed to make) the communicator", err)
			assert.ErrorContains(t, second(c.Shrink(ctx)), "closed the communicator")
		}
		assert.NoError(t, world.Barrier(ctx))
	})
}

func TestOnlyOneGoroutineGetsAShrinksResult(t *testing.T) {
	refused := make(chan struct{})
	keepGoing(t, "tcp", oneHost(2), func(ctx context.Context, world *mpi.Comm) {
		if world.Rank() == 1 {
			<-refused
			assert.NoError(t, second(world.Shrink(ctx)))
			return
		}
		results := make(chan error)
		for range 2 {
			go func() { results <- second(world.Shrink(ctx)) }()
		}
		assert.ErrorContains(t, <-results, "another goroutine is in Shrink")
		close(refused)
		assert.NoError(t, <-results)
	})
}

// One end of a link loses it at a random step, while all shrink again and again.
func TestShrinkAgreesWhileALinkBreaks(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		r := rand.New(rand.NewPCG(*seed, 2))
		for range 15 {
			size := 2 + r.IntN(3)
			ends, yields := r.Perm(size)[:2], r.IntN(1<<r.IntN(10))
			var running sync.WaitGroup
			keepGoing(t, transport, oneHost(size), func(ctx context.Context, world *mpi.Comm) {
				if rank := (*rank.Comm)(world).Owner(); world.Rank() == ends[0] {
					afterYields(&running, yields, func() {
						rank.Engine.Lock()
						defer rank.Engine.Unlock()
						rank.Process.Lose(btl.PeerID(ends[1]), errors.New("reset by the test"))
					})
				}
				c, err := world, error(nil)
				for err == nil && c.Size() == size {
					c, err = c.Shrink(ctx)
				}
				if world.Rank() == ends[1] {
					assert.ErrorContains(t, err, "was evicted")
					return
				}
				require.NoError(t, err)
				assert.Equal(t, slices.Delete([]int{0, 1, 2, 3}[:size], ends[1], ends[1]+1), census(ctx, t, c, world.Rank()))
			})
			running.Wait()
		}
	})
}

func TestShrinkDoesNotInviteAnotherAfterAWorkerIsLost(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		if rank := (*rank.Comm)(world).Owner(); world.Rank() == 0 {
			rank.Engine.Lock()
			rank.Process.Lose(rank.Port.Worker, errors.New("reset by the test"))
			rank.Engine.Unlock()
		}
		_, err := world.Shrink(ctx)
		assert.ErrorContains(t, err, "the DPU worker at localhost: reset by the test")
		assert.NotErrorIs(t, err, mpi.ErrPeerFailed)
		return nil
	}, mpitest.DPU("local"))
}
