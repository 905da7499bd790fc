package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/boot"
	mpirank "github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

// An onHost is a launcher that puts its rank on a host of the test's choice.
type onHost struct {
	boot.Launcher
	host string
}

func (l onHost) Job() boot.Job {
	job := l.Launcher.Job()
	job.Host = l.host
	return job
}

// keepGoing runs f on a rank for each host name. Unlike mpitest.Run, it lets the job outlive a rank.
func keepGoing(t *testing.T, transport string, hosts []string, f func(ctx context.Context, world *mpi.Comm)) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	group := boot.InProcess(len(hosts), boot.NewSecret(), nil)
	var started, ended sync.WaitGroup
	started.Add(len(hosts))
	for rank, host := range hosts {
		ended.Go(func() {
			world, err := mpirank.Start(ctx, onHost{group.Launcher(rank), host}, settings.Values{settings.BTL: "self," + transport})
			started.Done()
			started.Wait()
			if !assert.NoError(t, err) {
				return
			}
			defer func() {
				if err := world.Owner().Finish(ctx); !errors.Is(err, mpi.ErrClosed) {
					assert.NoError(t, err)
				}
			}()
			f(ctx, (*mpi.Comm)(world))
		})
	}
	ended.Wait()
}

func oneHost(n int) []string { return slices.Repeat([]string{boot.InProcessHost}, n) }

// kill ends a rank as the end of its process would: it falls silent first, and then its death is announced.
func kill(c *mpi.Comm) {
	rank, cause := (*mpirank.Comm)(c).Owner(), errors.New("killed by the test")
	rank.Engine.Lock()
	rank.Process.Fail(rank.Process.Self, cause)
	rank.Engine.Unlock()
	rank.Abort(1, cause)
}

func onEachTransport(t *testing.T, f func(t *testing.T, transport string)) {
	for _, config := range testjob.Transports() {
		t.Run(config.Name, func(t *testing.T) { f(t, config.Name) })
	}
}

func TestSplitByHost(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		local, err := world.SplitByHost(ctx)
		require.NoError(t, err)
		assert.Equal(t, []int{0, 1, 2}, census(ctx, t, local, world.Rank()))
		return nil
	})
	hosts := []string{"b", "a", "b", "c", "a"}
	keepGoing(t, "tcp", hosts, func(ctx context.Context, world *mpi.Comm) {
		local, err := world.SplitByHost(ctx)
		require.NoError(t, err)
		assert.Equal(t, map[string][]int{"a": {1, 4}, "b": {0, 2}, "c": {3}}[hosts[world.Rank()]], census(ctx, t, local, world.Rank()))
	})
}

func TestAbortDoesNotReturnAndIsHeard(t *testing.T) {
	keepGoing(t, "tcp", oneHost(2), func(ctx context.Context, world *mpi.Comm) {
		if world.Rank() == 1 {
			world.Abort(3, errors.New("on purpose"))
			t.Error("Abort has returned")
		}
		err := second(mpi.Recv(ctx, world, []int{0}, 1, 0))
		assert.ErrorIs(t, err, mpi.ErrPeerFailed)
		assert.ErrorContains(t, err, "on purpose")
	})
}

func TestSurvivorsCarryOn(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		for _, c := range []struct{ size, victim int }{{2, 0}, {3, 2}, {5, 0}, {8, 3}} {
			keepGoing(t, transport, oneHost(c.size), func(ctx context.Context, world *mpi.Comm) {
				if world.Rank() == c.victim {
					kill(world)
					return
				}
				buf := []int{0}
				for _, err := range []error{world.Barrier(ctx), second(mpi.Recv(ctx, world, buf, c.victim, 0)), mpi.Send(ctx, world, buf, c.victim, 0)} {
					assert.ErrorIs(t, err, mpi.ErrPeerFailed)
					assert.ErrorContains(t, err, fmt.Sprint("rank ", c.victim))
				}
				rest, err := world.Shrink(ctx)
				require.NoError(t, err)
				assert.Equal(t, slices.Delete([]int{0, 1, 2, 3, 4, 5, 6, 7}[:c.size], c.victim, c.victim+1), census(ctx, t, rest, world.Rank()))
				assert.NoError(t, checkModels(ctx, rest, 0, [2]int{0, 10}))
			})
		}
	})
}

// Two ranks die at random moments while all shrink again and again. Whenever they do, the survivors must agree.
func TestShrinkAgreesWhileRanksDie(t *testing.T) {
	const size, shrinks = 5, 4
	onEachTransport(t, func(t *testing.T, transport string) {
		r := rand.New(rand.NewPCG(*seed, 0))
		for range 25 {
			order := r.Perm(size)
			victims, survivors := order[:2], slices.Sorted(slices.Values(order[2:]))
			yields := map[int]int{victims[0]: r.IntN(1 << r.IntN(9)), victims[1]: r.IntN(1 << r.IntN(9))}
			var dead sync.WaitGroup
			dead.Add(len(victims))
			var views sync.Map
			keepGoing(t, transport, oneHost(size), func(ctx context.Context, world *mpi.Comm) {
				defer dead.Wait()
				count, victim := yields[world.Rank()]
				if victim {
					go func() {
						for range count {
							runtime.Gosched()
						}
						kill(world)
						dead.Done()
					}()
				}
				c := world
				for i := range shrinks {
					if i == shrinks-1 {
						dead.Wait()
					}
					var err error
					c, err = c.Shrink(ctx)
					if victim && err != nil {
						return
					}
					require.NoError(t, err)
					if !victim {
						agreed, _ := views.LoadOrStore(i, (*mpirank.Comm)(c).Members())
						require.Equal(t, agreed, (*mpirank.Comm)(c).Members())
					}
				}
				assert.Equal(t, survivors, census(ctx, t, c, world.Rank()))
			})
		}
	})
}
