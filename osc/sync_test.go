package osc_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

const aLock = "the lock of a window"

func TestLockGuardsACounter(t *testing.T) {
	for _, n := range rankCounts {
		rounds := 16 / n
		each(t, andResident(directSetups()), n, func(r member) {
			w := open[int](r, 1)
			count := []int{0}
			for i := range rounds * n {
				r.must(w.Lock(r.ctx, i%n, osc.Exclusive))
				r.must(w.Get(r.ctx, count, i%n, 0))
				count[0]++
				r.must(w.Put(r.ctx, count, i%n, 0))
				r.must(w.Unlock(r.ctx, i%n))
			}
			r.barrier()
			r.must(w.Lock(r.ctx, r.me, osc.Shared))
			assert.Equal(r, []int{rounds * n}, own(r, w))
			r.must(w.Close(r.ctx))
		})
	}
}

// A reader that comes after a waiting writer must not pass it, though the holder is a reader too.
func TestLockIsGrantedInOrderOfArrival(t *testing.T) {
	modes := []osc.LockMode{osc.Exclusive, osc.Shared, osc.Exclusive, osc.Shared}
	each(t, andResident(directSetups()), 2, func(r member) {
		w := open[int](r, 1)
		if r.me == 1 {
			r.must(w.Lock(r.ctx, 0, osc.Shared))
			r.must(w.Lock(r.ctx, 0, osc.Shared))
			var results []<-chan error
			turns := make([]int, len(modes))
			for i, mode := range modes {
				results = append(results, r.blocked(aLock, func() (err error) {
					err = w.Lock(r.ctx, 0, mode)
					if err == nil {
						turns[i], err = w.FetchOp(r.ctx, 1, 0, 0, mpi.Sum)
					}
					return errors.Join(err, w.Unlock(r.ctx, 0))
				}))
			}
			r.must(errors.Join(w.Unlock(r.ctx, 0), w.Unlock(r.ctx, 0)))
			for _, result := range results {
				r.must(<-result)
			}
			assert.Equal(r, []int{0, 1, 2, 3}, turns)
		}
		r.must(w.Close(r.ctx))
	})
}

func TestCancelledLockIsWithdrawn(t *testing.T) {
	each(t, andResident(directSetups()), 2, func(r member) {
		w := open[int](r, 1)
		if r.me == 0 {
			r.must(w.Lock(r.ctx, 1, osc.Shared))
			ctx, cancel := context.WithCancel(r.ctx)
			writer := r.blocked(aLock, func() error { return w.Lock(ctx, 1, osc.Exclusive) })
			reader := r.blocked(aLock, func() error { return w.Lock(r.ctx, 1, osc.Shared) })
			cancel()
			assert.ErrorIs(r, <-writer, context.Canceled)
			r.must(<-reader)
			r.must(errors.Join(w.Unlock(r.ctx, 1), w.Unlock(r.ctx, 1), w.Lock(r.ctx, 1, osc.Exclusive)))

			ctx, cancel = context.WithCancel(r.ctx)
			all := r.blocked(aLock+" on rank 1", func() error { return w.LockAll(ctx) })
			cancel()
			assert.ErrorIs(r, <-all, context.Canceled)
			r.must(w.Lock(r.ctx, 0, osc.Exclusive))
		}
		r.must(w.Close(r.ctx))
	})
}

func TestCancelledUnlockPassesTheLockOnAfterItsUpdates(t *testing.T) {
	const n = 50000
	each(t, andResident(everySetup()), 3, func(r member) {
		w := open[int](r, 1)
		switch r.me {
		case 1:
			r.must(w.Lock(r.ctx, 0, osc.Exclusive))
			r.tell(2)
			ones := make([]int, n)
			for i := range ones {
				ones[i] = 1
			}
			r.must(w.Scatter(r.ctx, ones, 0, make([]int, n), mpi.Sum))
			if err := w.Unlock(cancelled(), 0); err != nil {
				assert.ErrorIs(r, err, context.Canceled)
			}
			r.hear(2)
		case 2:
			r.hear(1)
			r.must(w.Lock(r.ctx, 0, osc.Shared))
			sum, err := w.FetchOp(r.ctx, 0, 0, 0, mpi.NoOp)
			r.must(err)
			assert.Equal(r, n, sum)
			r.tell(1)
		}
		r.must(w.Close(r.ctx))
	})
}

func TestCloseEndsLocksAndWaits(t *testing.T) {
	each(t, directSetups(), 2, func(r member) {
		w := open[int](r, 1)
		if r.me == 1 {
			r.hear(0)
			result := r.blocked(aLock, func() error { return w.Lock(r.ctx, 0, osc.Exclusive) })
			r.tell(0)
			r.must(<-result)
			r.must(w.Close(r.ctx))
			return
		}
		r.must(w.Lock(r.ctx, 0, osc.Exclusive))
		r.tell(1)
		r.hear(1)
		waits := []<-chan error{
			r.blocked(aLock, func() error { return w.Lock(r.ctx, 0, osc.Shared) }),
			r.blocked("rank 1 to call Post", func() error { return w.Start(r.ctx, 1) }),
			r.blocked("WaitNotify", func() error { return second(w.WaitNotify(r.ctx, 1, 0)) }),
			r.blocked("bytes of appends", func() error { return w.WaitAppended(r.ctx, 1) }),
		}
		r.must(w.Close(r.ctx))
		for _, wait := range waits {
			assert.ErrorIs(r, <-wait, mpi.ErrClosed)
		}
	})
}

// Rank 0 gets the news that a launcher would bring.
func TestDeadRankLosesItsLocksAndFailsItsWaiters(t *testing.T) {
	eachJob(t, directSetups(), 2, func(*testing.T) func(member) {
		locked, done := make(chan struct{}), make(chan struct{})
		return func(r member) {
			w := open[int](r, 1)
			if r.me == 1 {
				r.must(errors.Join(w.Lock(r.ctx, 0, osc.Exclusive), w.Lock(r.ctx, 1, osc.Exclusive)))
				close(locked)
				<-done
				return
			}
			defer close(done)
			<-locked
			r.must(w.Post(r.ctx, 1))
			here := r.blocked(aLock, func() error { return w.Lock(r.ctx, 0, osc.Exclusive) })
			doomed := []<-chan error{
				r.blocked(aLock, func() error { return w.Lock(r.ctx, 1, osc.Shared) }),
				r.blocked("to call Post", func() error { return w.Start(r.ctx, 1) }),
				r.blocked("to call Complete", func() error { return w.Wait(r.ctx) }),
				r.blocked("WaitNotify", func() error { return second(w.WaitNotify(r.ctx, mpi.AnySource, 0)) }),
			}
			r.owner().RankFailed(1, errors.New("killed"))
			r.must(<-here)
			for _, result := range doomed {
				assert.ErrorIs(r, <-result, mpi.ErrPeerFailed)
			}
			for name, call := range rankCalls(r.ctx, w, 1, 0, 1) {
				assert.ErrorIs(r, call(), mpi.ErrPeerFailed, name)
			}
			assert.ErrorIs(r, w.Fence(r.ctx), mpi.ErrPeerFailed)
			assert.ErrorIs(r, w.Close(r.ctx), mpi.ErrPeerFailed)
		}
	})
}

func TestNeighboursSynchronise(t *testing.T) {
	for _, n := range rankCounts {
		each(t, andResident(directSetups()), n, func(r member) {
			w := open[int](r, 2)
			for step := range 10 {
				r.must(w.Post(r.ctx, r.previous(), mpi.NoRank, r.next()))
				r.must(w.Start(r.ctx, r.next(), r.previous()))
				r.must(w.Put(r.ctx, []int{100*step + r.me}, r.next(), 0))
				r.must(w.Scatter(r.ctx, []int{100*step + r.me}, r.previous(), []int{1}, mpi.Replace))
				r.must(w.Complete(r.ctx))
				r.must(w.Wait(r.ctx))
				assert.Equal(r, []int{100*step + r.previous(), 100*step + r.next()}, own(r, w))
			}
			r.must(w.Close(r.ctx))
		})
	}
}

func TestCancelledStartAndWaitTakeNothing(t *testing.T) {
	each(t, directSetups(), 2, func(r member) {
		w := open[int](r, 1)
		giveUp := func(what string, f func(context.Context) error) {
			ctx, cancel := context.WithCancel(r.ctx)
			result := r.blocked(what, func() error { return f(ctx) })
			assert.ErrorContains(r, f(ctx), "another goroutine")
			cancel()
			assert.ErrorIs(r, <-result, context.Canceled)
			r.tell(1)
			r.must(f(r.ctx))
		}
		if r.me == 0 {
			r.must(w.Post(r.ctx, 0, 1))
			giveUp("rank 1 to call Post", func(ctx context.Context) error { return w.Start(ctx, 0, 1) })
			r.must(w.Complete(r.ctx))
			giveUp("rank 1 to call Complete", w.Wait)
		} else {
			r.hear(0)
			r.must(errors.Join(w.Post(r.ctx, 0), w.Start(r.ctx, 0)))
			r.hear(0)
			r.must(errors.Join(w.Complete(r.ctx), w.Wait(r.ctx)))
		}
		r.must(w.Close(r.ctx))
	})
}

func TestMisusedSynchronisation(t *testing.T) {
	each(t, tcp()[:1], 2, func(r member) {
		w := open[int](r, 1)
		assert.ErrorContains(r, w.Lock(r.ctx, 0, 0), "neither Exclusive nor Shared")
		assert.EqualError(r, w.Unlock(r.ctx, 1), "osc: Unlock on rank 1: this rank does not hold the lock")
		r.must(w.Lock(r.ctx, 0, osc.Shared))
		assert.ErrorContains(r, w.UnlockAll(r.ctx), "shared lock on rank 1")
		r.must(w.Unlock(r.ctx, 0))
		assert.ErrorContains(r, w.Complete(r.ctx), "no Start")
		assert.ErrorContains(r, w.Wait(r.ctx), "no Post")
		assert.ErrorContains(r, w.Post(r.ctx, 0, 2), "rank 2: no such rank")
		r.must(errors.Join(w.Post(r.ctx), w.Start(r.ctx)))
		assert.ErrorContains(r, w.Post(r.ctx), "no Wait")
		assert.ErrorContains(r, w.Start(r.ctx), "no Complete")
		r.must(errors.Join(w.Complete(r.ctx), w.Wait(r.ctx)))
		assert.ErrorContains(r, w.PutNotify(r.ctx, []int{1}, 0, 0, -1), "tag -1 is negative")
		assert.ErrorContains(r, second(w.WaitNotify(r.ctx, 0, -2)), "tag -2 is negative")
		assert.ErrorContains(r, second(w.WaitNotify(r.ctx, 2, 0)), "no such rank")
		r.must(w.Close(r.ctx))
	})
}

func TestNotificationCoversEarlierUpdates(t *testing.T) {
	for _, n := range rankCounts {
		each(t, andResident(directSetups()), n, func(r member) {
			w := open[int](r, 4*n)
			for to := range n {
				r.must(w.Scatter(r.ctx, []int{-r.me}, to, []int{4 * r.me}, mpi.Replace))
				r.must(w.PutNotify(r.ctx, []int{r.me, to, 7}, to, 4*r.me+1, 10+r.me))
				r.must(w.PutNotify(r.ctx, nil, to, 0, 5))
			}
			status, err := w.WaitNotify(r.ctx, r.next(), 5)
			r.must(err)
			assert.Equal(r, mpi.Status{Source: r.next(), Tag: 5}, status)
			puts := 0
			for range 2*n - 1 {
				status, err := w.WaitNotify(r.ctx, mpi.AnySource, mpi.AnyTag)
				r.must(err)
				if from := status.Source; status.Tag != 5 {
					puts++
					assert.Equal(r, mpi.Status{Source: from, Tag: 10 + from, Count: 3}, status)
					assert.Equal(r, []int{-from, from, r.me, 7}, own(r, w)[4*from:][:4])
				}
			}
			assert.Equal(r, n, puts)
			r.must(w.Close(r.ctx))
		})
	}
}

func TestTargetServesWithoutCallingTheLibrary(t *testing.T) {
	eachJob(t, everySetup(), 2, func(*testing.T) func(member) {
		var served sync.WaitGroup
		served.Add(1)
		return func(r member) {
			w := open[int](r, 8)
			if r.me == 0 {
				assert.NoError(r, w.Lock(r.ctx, 1, osc.Exclusive))
				for name, call := range rankCalls(r.ctx, w, 1, 4, 1) {
					assert.NoError(r, call(), name)
				}
				assert.NoError(r, w.Unlock(r.ctx, 1))
				served.Done()
			}
			served.Wait()
			r.must(w.Close(r.ctx))
		}
	})
}

func TestNotificationsWaitForRoomAndKeepTheirOrder(t *testing.T) {
	const count = 3000
	small := setup{Config: testjob.Transports()[0].With("small-buffer", mpitest.Setting(settings.Buffer, "64KiB"))}
	each(t, []setup{small}, 1, func(r member) {
		w := open[int](r, 1)
		sender := r.blocked("PutNotify", func() (err error) {
			for tag := 0; tag < count && err == nil; tag++ {
				err = w.PutNotify(r.ctx, nil, 0, 0, tag)
			}
			return err
		})
		for tag := range count {
			status, err := w.WaitNotify(r.ctx, 0, mpi.AnyTag)
			r.must(err)
			require.Equal(r, tag, status.Tag)
		}
		r.must(errors.Join(<-sender, w.Close(r.ctx)))
	})
}
