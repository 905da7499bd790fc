package mpi_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/boot"
	mpirank "github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A closing is how the world of a job has closed. errs is by rank.
type closing struct {
	warnings []string
	errs     []error
}

// closeAfter runs f on a rank for each letter of hosts, and closes the world.
func closeAfter(t *testing.T, hosts string, f func(ctx context.Context, world *mpi.Comm)) closing {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	group, c := boot.InProcess(len(hosts), boot.NewSecret(), nil), closing{errs: make([]error, len(hosts))}
	group.OnWarning(func(text string) { c.warnings = append(c.warnings, text) })
	var ranks sync.WaitGroup
	for rank := range hosts {
		ranks.Go(func() {
			world, err := mpirank.Start(ctx, onHost{group.Launcher(rank), hosts[rank : rank+1]}, settings.Values{})
			if assert.NoError(t, err) {
				f(ctx, (*mpi.Comm)(world))
				c.errs[rank] = (*mpi.Comm)(world).Close(ctx)
			}
		})
	}
	ranks.Wait()
	return c
}

// onHosts runs f for two ranks on one host, and on two.
func onHosts(t *testing.T, name string, f func(t *testing.T, hosts string)) {
	for _, hosts := range []string{"aa", "ab"} {
		t.Run(name+" on "+hosts, func(t *testing.T) { f(t, hosts) })
	}
}

func (c closing) warns(t *testing.T, patterns ...string) {
	t.Helper()
	require.Len(t, c.warnings, len(patterns), c.warnings)
	for i, pattern := range patterns {
		assert.Regexp(t, "^"+pattern+"$", c.warnings[i])
	}
	for _, err := range c.errs {
		assert.NoError(t, err)
	}
}

func (c closing) fails(t *testing.T, pattern string) {
	t.Helper()
	for _, err := range c.errs {
		require.Error(t, err)
		assert.Regexp(t, "^mpi: Close: a collective's messages were never received on "+pattern, err.Error())
	}
	assert.Contains(t, c.warnings[len(c.warnings)-1], "Close fails on every rank")
}

// awaitFinish returns once a rank has closed c.
func awaitFinish(ctx context.Context, t *testing.T, c *mpi.Comm, rank int) {
	assert.ErrorIs(t, second(mpi.Probe[byte](ctx, c, rank, 1<<20)), mpi.ErrClosed)
}

const (
	oneMessage = "1 message was never received:\n  "
	oneRequest = "1 request was never waited for:\n  "
	madeHere   = `communicator #\d{6} of size \d \(mpi.\S+ at \S+leftover_test.go:\d+\)`
)

func TestCloseWarnsOfMessagesNeverReceived(t *testing.T) {
	onHosts(t, "arrived", func(t *testing.T, hosts string) {
		closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) {
			if world.Rank() == 0 {
				assert.NoError(t, mpi.Send(ctx, world, []int64{1, 2}, 1, 5))
			} else {
				assert.NoError(t, second(mpi.Probe[int64](ctx, world, 0, 5)))
			}
		}).warns(t, oneMessage+"16 bytes from rank 0 to rank 1 with tag 5 on the world")
	})
	onHosts(t, "in flight", func(t *testing.T, hosts string) {
		for range 10 {
			closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) {
				if world.Rank() == 0 {
					assert.NoError(t, mpi.Send(ctx, world, []int64{1}, 1, 5))
				}
			}).warns(t, oneMessage+"8 bytes from rank 0 to rank 1 with tag 5 on the world")
		}
	})
	onHosts(t, "large", func(t *testing.T, hosts string) {
		closeAfter(t, hosts, func(_ context.Context, world *mpi.Comm) {
			if world.Rank() == 0 {
				mpi.Isend(world, sequence(0, large), 1, 5)
			}
		}).warns(t, oneMessage+"262144 bytes from rank 0 to rank 1 with tag 5 on the world",
			oneRequest+"rank 0: send of 262144 bytes to rank 1 with tag 5 on the world")
	})
	for _, later := range []int{0, 70} {
		onHosts(t, fmt.Sprint("closed before ", later), func(t *testing.T, hosts string) {
			closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) {
				c, err := world.Split(ctx, 0, -world.Rank())
				require.NoError(t, err)
				if world.Rank() == 0 {
					assert.NoError(t, mpi.Send(ctx, c, []int64{1}, 0, 5))
				} else {
					assert.NoError(t, second(mpi.Probe[int64](ctx, c, 1, 5)))
				}
				assert.NoError(t, c.Close(ctx))
				for range later {
					assert.NoError(t, world.Self().Close(ctx))
				}
			}).warns(t, oneMessage+`8 bytes from rank 1 \(world rank 0\) to rank 0 \(world rank 1\) with tag 5 on `+madeHere)
		})
	}
}

func TestOneMistakeOfAllRanksHidesNoOther(t *testing.T) {
	closeAfter(t, "aabb", func(ctx context.Context, world *mpi.Comm) {
		for range 100 {
			assert.NoError(t, mpi.Send(ctx, world, []byte{1}, world.Rank(), 1))
		}
		for tag := 2; world.Rank() == 3 && tag < 20; tag++ {
			assert.NoError(t, mpi.Send(ctx, world, []byte{1}, 3, tag))
		}
	}).warns(t, `418 messages were never received:\n  1 bytes from rank 0 to rank 0 with tag 1 on the world, and 399 more like it`+
		`(\n  1 bytes from rank 3 to rank 3 with tag \d+ on the world){9}\n  and 9 more`)
}

func TestCloseWarnsOfRequestsNeverWaitedFor(t *testing.T) {
	column := mpi.Box{Dims: []int{2, 2}, Start: []int{0, 0}, Count: []int{2, 1}}
	receive := func(ctx context.Context, c *mpi.Comm) error { return second(mpi.Recv(ctx, c, make([]int64, 2), 0, 3)) }
	send := func(ctx context.Context, c *mpi.Comm) error { return mpi.Send(ctx, c, []int64{1, 2}, 0, 3) }
	for name, c := range map[string]struct {
		start func(*mpi.Comm) mpi.Request
		other func(context.Context, *mpi.Comm) error
		want  string
	}{
		"small Isend": {func(c *mpi.Comm) mpi.Request { return mpi.Isend(c, []int64{1}, 1, 3) }, receive, "send of 8 bytes to rank 1 with tag 3"},
		"Issend":      {func(c *mpi.Comm) mpi.Request { return mpi.Issend(c, []int64{1}, 1, 3) }, receive, "send of 8 bytes to rank 1 with tag 3"},
		"IsendBox":    {func(c *mpi.Comm) mpi.Request { return mpi.IsendBox(c, make([]int64, 4), column, 1, 3) }, receive, "send of 16 bytes to rank 1 with tag 3"},
		"Irecv":       {func(c *mpi.Comm) mpi.Request { return mpi.Irecv(c, make([]int64, 2), 1, 3) }, send, "receive of up to 16 bytes from rank 1 with tag 3"},
		"IrecvBox": {func(c *mpi.Comm) mpi.Request { return mpi.IrecvBox(c, make([]int64, 4), column, 1, mpi.AnyTag) }, send,
			"receive of up to 16 bytes from rank 1 with any tag"},
		"unmatched Irecv": {func(c *mpi.Comm) mpi.Request { return mpi.Irecv(c, []byte{0}, mpi.AnySource, mpi.AnyTag) },
			func(context.Context, *mpi.Comm) error { return nil }, "receive of up to 1 bytes from any rank with any tag"},
		"Ibarrier": {(*mpi.Comm).Ibarrier, func(ctx context.Context, c *mpi.Comm) error { return c.Barrier(ctx) }, "Ibarrier"},
	} {
		onHosts(t, name, func(t *testing.T, hosts string) {
			closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) {
				if world.Rank() == 0 {
					c.start(world)
					awaitFinish(ctx, t, world, 1)
				} else {
					assert.NoError(t, c.other(ctx, world))
				}
			}).warns(t, oneRequest+"rank 0: "+c.want+" on the world")
		})
	}
	t.Run("Halo", func(t *testing.T) {
		closeAfter(t, "a", func(ctx context.Context, world *mpi.Comm) {
			grid, err := mpi.NewGrid(ctx, world, []int{1}, nil)
			require.NoError(t, err)
			halo, err := mpi.NewHalo[int](ctx, grid, []int{3}, 1, false)
			require.NoError(t, err)
			halo.Start(make([]int, 3))
			assert.NoError(t, grid.Close(ctx))
		}).warns(t, oneRequest+`rank 0 \(world rank 0\): Halo.Start on `+madeHere)
	})
	t.Run("among many", func(t *testing.T) {
		closeAfter(t, "a", func(ctx context.Context, world *mpi.Comm) {
			var reqs []mpi.Request
			for tag := range 1000 {
				reqs = append(reqs, mpi.Irecv(world, []byte{0}, 0, tag), mpi.Isend(world, []byte{0}, 0, tag))
			}
			reqs[2*300] = mpi.Request{}
			assert.NoError(t, mpi.WaitAll(ctx, reqs...))
		}).warns(t, oneRequest+"rank 0: receive of up to 1 bytes from rank 0 with tag 300 on the world")
	})
	t.Run("beside one that is waited for twice", func(t *testing.T) {
		closeAfter(t, "a", func(ctx context.Context, world *mpi.Comm) {
			first := mpi.Isend(world, []int64{1}, 0, 3)
			assert.True(t, first.Test())
			mpi.Isend(world, []int64{1, 2}, 0, 3)
			assert.NoError(t, mpi.WaitAll(ctx, first, first))
			assert.NoError(t, receive(ctx, world))
			assert.NoError(t, receive(ctx, world))
		}).warns(t, oneRequest+"rank 0: send of 16 bytes to rank 0 with tag 3 on the world")
	})
}

func TestCloseRaisesNoFalseAlarm(t *testing.T) {
	exchange := func(c *mpi.Comm) []mpi.Request {
		other := 1 - c.Rank()
		return []mpi.Request{
			mpi.Irecv(c, make([]int64, 1), other, 0), mpi.Irecv(c, make([]int64, large), other, 1),
			mpi.Isend(c, []int64{1}, other, 0), mpi.Isend(c, sequence(0, large), other, 1), c.Ibarrier(),
		}
	}
	for name, f := range map[string]func(context.Context, *testing.T, *mpi.Comm){
		"WaitAll": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			assert.NoError(t, mpi.WaitAll(ctx, exchange(c)...))
		},
		"WaitAny": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			reqs := exchange(c)
			for range reqs {
				_, _, err := mpi.WaitAny(ctx, reqs)
				assert.NoError(t, err)
			}
		},
		"Test": func(_ context.Context, _ *testing.T, c *mpi.Comm) {
			for _, r := range exchange(c) {
				for !r.Test() {
					runtime.Gosched()
				}
			}
		},
		"cancelled requests": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			if c.Rank() == 0 {
				assert.Error(t, mpi.WaitAll(cancelled(ctx), mpi.Irecv(c, []int64{1}, 1, 0), mpi.Isend(c, sequence(0, large), 1, 0), c.Ibarrier()))
			}
		},
		"a send that has failed": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			if c.Rank() == 0 {
				assert.ErrorIs(t, mpi.Send(ctx, c, sequence(0, large), 1, 0), mpi.ErrClosed)
			}
		},
		"a cancelled collective": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			assert.NoError(t, c.Barrier(ctx))
			if c.Rank() == 1 {
				assert.Error(t, mpi.Bcast(cancelled(ctx), c, []int{0}, 0))
			}
			for range 3 * (1 - c.Rank()) {
				_ = mpi.Bcast(ctx, c, []int{0}, 0) // the root may or may not have heard
			}
		},
		"a collective that ends before its wait": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			if c.Rank() == 0 {
				r := c.Ibarrier()
				awaitFinish(ctx, t, c, 1)
				assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrClosed)
			}
		},
		"Shrink": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			assert.NoError(t, c.Barrier(ctx))
			if c.Rank() == 0 {
				assert.NoError(t, mpi.Bcast(ctx, c, []int{0}, 0))
			}
			survivors, err := c.Shrink(ctx)
			require.NoError(t, err)
			assert.NoError(t, survivors.Barrier(ctx))
		},
		"parts that differ": func(ctx context.Context, t *testing.T, c *mpi.Comm) {
			part, err := c.Split(ctx, c.Rank(), 0)
			require.NoError(t, err)
			for range c.Rank() {
				assert.NoError(t, part.Barrier(ctx))
			}
		},
	} {
		onHosts(t, name, func(t *testing.T, hosts string) {
			closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) { f(ctx, t, world) }).warns(t)
		})
	}
	onHosts(t, "a death", func(t *testing.T, hosts string) {
		c := closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) {
			if err := world.Barrier(ctx); world.Rank() == 0 && err == nil {
				mpi.Isend(world, []int{1}, 1, 0)
				_ = mpi.Bcast(ctx, world, []int{0}, 0) // rank 1 may or may not be dead yet
			} else if world.Rank() == 1 {
				kill(world)
			}
		})
		assert.Empty(t, c.warnings)
		assert.NoError(t, c.errs[0])
	})
}

// asleepIn returns once a goroutine of c's rank sleeps in a wait whose description has a text.
func asleepIn(t *testing.T, c *mpi.Comm, text string) {
	engine := (*mpirank.Comm)(c).Owner().Engine
	assert.Eventually(t, func() bool {
		engine.Lock()
		defer engine.Unlock()
		return strings.Contains(fmt.Sprint(engine.Waits()), text)
	}, time.Minute, time.Millisecond)
}

func TestRequestsCountAsWaitedForWhileAnotherGoroutineCloses(t *testing.T) {
	for name, wait := range map[string]func(context.Context, []mpi.Request) error{
		"all": func(ctx context.Context, reqs []mpi.Request) error { return mpi.WaitAll(ctx, reqs...) },
		"any": func(ctx context.Context, reqs []mpi.Request) error {
			_, _, err := mpi.WaitAny(ctx, reqs)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			var waiter sync.WaitGroup
			defer waiter.Wait()
			asleep := make(chan struct{})
			closeAfter(t, "aa", func(ctx context.Context, world *mpi.Comm) {
				if world.Rank() == 0 {
					reqs := []mpi.Request{mpi.Irecv(world, []int{0}, 1, 0), mpi.Irecv(world, []int{0}, 1, 1), world.Ibarrier()}
					waiter.Go(func() { assert.ErrorIs(t, wait(ctx, reqs), mpi.ErrClosed) })
					asleepIn(t, world, name+" of its requests")
					close(asleep)
				} else {
					<-asleep
					awaitFinish(ctx, t, world, 0)
				}
			}).warns(t)
		})
	}
}

// The rank has stopped short because its context has ended, which explains what it leaves.
func TestNothingIsCheckedIfTheLastCloseIsCancelled(t *testing.T) {
	c := closeAfter(t, "aa", func(ctx context.Context, world *mpi.Comm) {
		if world.Rank() == 0 {
			assert.NoError(t, mpi.Send(ctx, world, []int{1}, 1, 0))
			return
		}
		awaitFinish(ctx, t, world, 0)
		_ = world.Close(cancelled(ctx)) // which has nothing left to wait for, and may succeed
	})
	assert.Empty(t, c.warnings)
	assert.NoError(t, c.errs[0])
}

func TestRanksThatDisagreeOnARootFailInTheCallOrAtClose(t *testing.T) {
	// In the first calls each rank takes itself for the root, and in the others its peer, so that none has to receive.
	calls := map[string]func(ctx context.Context, c *mpi.Comm, data []int64) error{
		"Bcast": func(ctx context.Context, c *mpi.Comm, data []int64) error { return mpi.Bcast(ctx, c, data, c.Rank()) },
		"Ibcast": func(ctx context.Context, c *mpi.Comm, data []int64) error {
			return second(mpi.Ibcast(c, data, c.Rank()).Wait(ctx))
		},
		"BcastValue": func(ctx context.Context, c *mpi.Comm, data []int64) error {
			return second(mpi.BcastValue(ctx, c, data, c.Rank()))
		},
		"Scatter": func(ctx context.Context, c *mpi.Comm, data []int64) error {
			return mpi.Scatter(ctx, c, data, make([]int64, len(data)/2), c.Rank())
		},
		"Scatterv": func(ctx context.Context, c *mpi.Comm, data []int64) error {
			return mpi.Scatterv(ctx, c, [][]int64{data, data}, make([]int64, len(data)), c.Rank())
		},
		"Reduce": func(ctx context.Context, c *mpi.Comm, data []int64) error {
			return mpi.Reduce(ctx, c, data, nil, mpi.Sum, 1-c.Rank())
		},
		"Gather": func(ctx context.Context, c *mpi.Comm, data []int64) error {
			return mpi.Gather(ctx, c, data, nil, 1-c.Rank())
		},
		"Gatherv": func(ctx context.Context, c *mpi.Comm, data []int64) error {
			return mpi.Gatherv(ctx, c, data, nil, 1-c.Rank())
		},
	}
	for name, call := range calls {
		for _, n := range []int{2, large} {
			onHosts(t, fmt.Sprint(name, " of ", n), func(t *testing.T, hosts string) {
				var errs [2]error
				c := closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) {
					assert.NoError(t, world.Barrier(ctx))
					errs[world.Rank()] = call(ctx, world, sequence(0, n))
				})
				if errs[0] == nil && errs[1] == nil {
					c.fails(t, fmt.Sprintf(`the world: in %s, call 1, ranks 0 and 1 disagree on the root: \d against \d$`, strings.Replace(name, "Ib", "B", 1)))
				} else {
					c.warns(t)
				}
			})
		}
	}
}

func TestCloseFailsIfACollectivesMessagesWereLeft(t *testing.T) {
	onHosts(t, "one rank has not called", func(t *testing.T, hosts string) {
		called := make(chan struct{})
		closeAfter(t, hosts, func(ctx context.Context, world *mpi.Comm) {
			if assert.NoError(t, world.Barrier(ctx)); world.Rank() == 0 {
				assert.NoError(t, mpi.Bcast(ctx, world, []int{1}, 0))
				close(called)
			}
			<-called
		}).fails(t, "the world: ranks 1 and 0 disagree on the number of calls: 1 against 2, and rank 1 never called Bcast$")
	})
	onHosts(t, "never waited for", func(t *testing.T, hosts string) {
		closeAfter(t, hosts, func(_ context.Context, world *mpi.Comm) {
			mpi.Ibcast(world, sequence(0, large), world.Rank())
		}).fails(t, "the world: ")
	})
	for later, want := range map[int]string{
		0:  madeHere + `: in Bcast, call 1, ranks 0 and 1 disagree on the root: 0 against 1 \(its rank 0 is world rank 1, and its rank 1 is world rank 3\)$`,
		70: "a communicator that was closed earlier",
	} {
		t.Run(fmt.Sprint("in a part that closed before ", later), func(t *testing.T) {
			closeAfter(t, "aaaa", func(ctx context.Context, world *mpi.Comm) {
				part, err := world.Split(ctx, world.Rank()%2, 0)
				require.NoError(t, err)
				require.NoError(t, part.Barrier(ctx))
				mpi.Ibcast(part, []int{1}, world.Rank()/3)
				assert.NoError(t, world.Barrier(ctx))
				assert.NoError(t, part.Close(ctx))
				for range later {
					assert.NoError(t, world.Self().Close(ctx))
				}
				// A failure on another communicator is no excuse.
				assert.Error(t, world.Self().Barrier(cancelled(ctx)))
			}).fails(t, want)
		})
	}
}
