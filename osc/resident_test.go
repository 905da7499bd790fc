package osc_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// The tests of ordinary windows cover resident ones too, where they have andResident.

// besideTheRanks leaves out the setups whose worker is inside the ranks.
func besideTheRanks(setups []setup) []setup {
	return slices.DeleteFunc(setups, func(s setup) bool {
		return strings.Contains(s.Name, "dpu=off") || strings.Contains(s.Name, "dpu=auto") && !strings.Contains(s.Name, "threads")
	})
}

func inTheRanks() []setup { return residentSetups()[:1] }

func TestAResidentPartIsNotLocal(t *testing.T) {
	each(t, andResident(nil), 2, func(r member) {
		w := open[int](r, 3*r.me)
		assert.Equal(r, []int{0, 3}, []int{w.Len(0), w.Len(1)})
		assert.Empty(r, w.Local())
		assert.Empty(r, w.Appended())
		assert.ErrorIs(r, second(w.View(r.me)), osc.ErrNotMapped)
		for _, err := range []error{w.Append(r.ctx, []int{1}, 1), w.WaitAppended(r.ctx, 1), w.ResetAppended(r.ctx)} {
			assert.ErrorContains(r, err, "a resident window has no tail")
		}
		for to := range r.n {
			for name, call := range rangeCalls(r.ctx, w, to, w.Len(to), 0) {
				assert.NoError(r, call(), "empty %s", name)
			}
		}
		for name, call := range rangeCalls(cancelled(), w, 1, 0, 1) {
			if name != "Iput" && name != "Iget" {
				assert.ErrorIs(r, call(), context.Canceled, name)
			}
		}
		r.must(w.Fence(r.ctx))
		assert.Equal(r, make([]int, 3*r.me), own(r, w))
		r.must(w.Close(r.ctx))
		for name, call := range rangeCalls(r.ctx, w, 1, 0, 1) {
			assert.ErrorIs(r, call(), mpi.ErrClosed, name)
		}
		assert.ErrorIs(r, add.Send(r.ctx, w, []addition{{}}, 1), mpi.ErrClosed)
	})
}

// The target's lock is held all the while, so its process can run no code for anything.
func TestAResidentTargetDoesNothing(t *testing.T) {
	eachJob(t, besideTheRanks(residentSetups()), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1<<15)
			if r.me == 1 {
				pause.undergo(r)
			} else {
				pause.begin(r)
				r.must(w.Lock(r.ctx, 1, osc.Exclusive))
				for _, n := range []int{1, 1 << 15} {
					for name, call := range rangeCalls(r.ctx, w, 1, 0, n) {
						if name != "PutNotify" { // which is a message to the rank
							assert.NoError(r, call(), name)
						}
					}
				}
				sums := []int{0}
				r.must(errors.Join(add.Send(r.ctx, w, []addition{{0, 2}}, 1), add.Call(r.ctx, w, []addition{{0, 4}}, sums, 1), w.Unlock(r.ctx, 1)))
				assert.Equal(r, []int{7}, sums)
				pause.end()
			}
			r.must(w.Close(r.ctx))
		}
	})
}

func TestAPartThatDoesNotFitFailsEverywhere(t *testing.T) {
	var setups []setup
	for _, s := range andResident(nil) {
		setups = append(setups, setup{s.With("memory=1MiB", mpitest.Setting(settings.DPUMemory, "1MiB")), s.maker})
	}
	each(t, setups, 3, func(r member) {
		allocate := func(onRank, size int) (*osc.Window[byte], error) {
			if r.me != onRank {
				size = 0
			}
			return osc.Allocate[byte](r.ctx, r.world, size, osc.Resident())
		}
		for round := range 20 {
			// The part that did fit has to be free again for the next try, and so has a closed window's.
			_, err := osc.Allocate[byte](r.ctx, r.world, []int{1 << 20, 1, 0}[(r.me+round)%3], osc.Resident())
			assert.Regexp(r, "needs (1|1048576|1048577) bytes here, but 1048576 are allowed", err)
			assert.ErrorContains(r, second(allocate(round%3, 1<<20+1)), "needs 1048577 bytes here, but 1048576 are allowed")
			for _, owner := range []int{round % 3, (round + 1) % 3} {
				w, err := allocate(owner, 1<<20)
				r.must(err)
				assert.ErrorContains(r, second(allocate(2-owner, 1)), "needs 1 bytes here, but 1048576 are allowed and other parts hold 1048576")
				r.must(w.Close(r.ctx))
			}
		}
	})
	each(t, inTheRanks(), 2, func(r member) {
		assert.ErrorContains(r, second(osc.Allocate[int](r.ctx, r.world, r.me<<56, osc.Resident())), settings.DPUMemory)
	})
}

func TestEveryRankHasToAskAllocateForResident(t *testing.T) {
	each(t, andResident(nil), 2, func(r member) {
		options := []osc.Option{osc.Resident(), nil}
		assert.ErrorContains(r, second(osc.Allocate[int](r.ctx, r.world, 1, options[r.me])), "disagree on whether the window is resident")
		assert.ErrorContains(r, second(osc.Create(r.ctx, r.world, []int{1}, options[r.me])), "only a window from Allocate")
		consume := func(*osc.Queue[int], []int) error { return nil }
		assert.ErrorContains(r, second(osc.NewQueue(r.ctx, r.world, consume, osc.Resident())), "only a window from Allocate")
		r.must(open[int](r, 1).Close(r.ctx))
	})
}

// rotate adds one to every element, and reports whether they were all equal.
var rotate = osc.NewProc("rotate", func(part []int, _ int, _ struct{}) bool {
	first, last := part[0], part[len(part)-1]
	for i := range part {
		part[i]++
	}
	return first == last
})

// Each of these calls takes many messages.
func TestLargeCallsAreAtomicAgainstProcedures(t *testing.T) {
	const n, rounds = 100_000, 6
	each(t, residentSetups(), 3, func(r member) {
		w := open[int](r, n)
		buf, offs := make([]int, n), make([]int, n)
		for i := range offs {
			offs[i] = n - 1 - i
		}
		column := osc.Strides{Count: n / 3, Len: 1, Local: 2, Remote: 3}
		uniform := func(name string, got []int) { assert.Len(r, slices.Compact(got), 1, name) }
		var others sync.WaitGroup
		others.Go(func() {
			whole := []bool{false}
			for range 10 * rounds {
				assert.NoError(r, errors.Join(rotate.Send(r.ctx, w, []struct{}{{}}, 0), rotate.Call(r.ctx, w, []struct{}{{}}, whole, 0)))
				assert.True(r, whole[0], "a procedure has seen half of an update")
			}
		})
		for round := range rounds {
			r.must(w.Put(r.ctx, slices.Repeat([]int{round}, n), 0, 0))
			r.must(w.Get(r.ctx, buf, 0, 0))
			uniform("Get", buf)
			r.must(w.GetAccumulate(r.ctx, slices.Repeat([]int{3}, n), buf, 0, 0, mpi.Sum))
			uniform("GetAccumulate", buf)
			r.must(w.Igather(buf, 0, offs).Wait(r.ctx))
			uniform("Igather", buf)
			r.must(w.GetStrided(r.ctx, buf, 0, 0, column))
			assert.Equal(r, buf[0], buf[2*(column.Count-1)], "GetStrided")
		}
		others.Wait()
		r.must(w.Close(r.ctx))
	})
}

// The target is stalled, so most of each call has not even been sent.
func TestCancelledAccessesLeaveTheirBuffersAndThePart(t *testing.T) {
	const n = 1 << 18
	eachJob(t, inTheRanks(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, n)
			r.must(errors.Join(w.Put(r.ctx, slices.Repeat([]int{7}, n), r.me, 0), w.Fence(r.ctx)))
			got, sums := make([]int, n), make([]int, n)
			if r.me == 1 {
				pause.undergo(r)
				r.hear(0)
				assert.Equal(r, []int{7}, slices.Compact(own(r, w)))
			} else {
				pause.begin(r)
				ctx, cancel := context.WithCancel(r.ctx)
				get := r.blocked("rank 1 to serve its resident part", func() error { return w.Get(ctx, got, 1, 0) })
				args := make([]addition, n)
				call := add.Icall(w, args, sums, 1)
				cancel()
				assert.ErrorIs(r, <-get, context.Canceled)
				assert.False(r, call.Test())
				assert.ErrorIs(r, call.Wait(cancelled()), context.Canceled)
				for i := range args {
					args[i].Amount = 1
				}
				pause.end()
				r.tell(1)
			}
			r.must(w.Close(r.ctx))
			assert.Equal(r, []int{0}, slices.Compact(slices.Concat(got, sums)))
		}
	})
}

// Rank 0 gets the news that a launcher would bring.
func TestADeadOwnerFailsEveryCall(t *testing.T) {
	eachJob(t, inTheRanks(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1<<18)
			if r.me == 1 {
				pause.undergo(r)
				return
			}
			defer pause.end()
			pause.begin(r)
			get := w.Iget(make([]int, 1<<18), 1, 0)
			call := r.blocked(`procedure "add"`, func() error { return add.Call(r.ctx, w, []addition{{}}, []int{0}, 1) })
			lock := r.blocked(aLock, func() error { return w.Lock(r.ctx, 1, osc.Shared) })
			r.owner().RankFailed(1, errors.New("killed"))
			for _, err := range []error{get.Wait(r.ctx), <-call, <-lock, add.Send(r.ctx, w, []addition{{}}, 1), w.Flush(r.ctx, 1)} {
				assert.ErrorIs(r, err, mpi.ErrPeerFailed)
			}
			for name, call := range rangeCalls(r.ctx, w, 1, 0, 1) {
				assert.ErrorIs(r, call(), mpi.ErrPeerFailed, name)
			}
			assert.ErrorIs(r, w.Close(r.ctx), mpi.ErrPeerFailed)
		}
	})
}

func TestAPartThatItsOwnerGaveUpFailsEveryCall(t *testing.T) {
	each(t, andResident(nil), 2, func(r member) {
		w := open[int](r, 1<<16)
		if r.me == 1 {
			assert.Error(r, w.Close(cancelled()))
		}
		// The worker has let go of the first window by the time that it has made a second.
		next := open[int](r, 1)
		if r.me == 0 {
			assert.Error(r, w.Get(r.ctx, make([]int, 1<<16), 1, 0))
			assert.Error(r, add.Call(r.ctx, w, []addition{{}}, []int{0}, 1))
			assert.Error(r, w.Lock(r.ctx, 1, osc.Shared))
			r.must(add.Send(r.ctx, w, []addition{{}}, 1))
			for range 2 {
				assert.Error(r, w.Flush(r.ctx, 1))
			}
			assert.Error(r, w.Close(r.ctx))
		}
		r.must(next.Close(r.ctx))
	})
}

// The target is stalled, so the put cannot have been stored.
func TestAFlushCoversARequestThatIsCancelledMeanwhile(t *testing.T) {
	eachJob(t, inTheRanks(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1)
			if r.me == 1 {
				pause.undergo(r)
			} else {
				pause.begin(r)
				put := w.Iput([]int{1}, 1, 0)
				ctx, cancel := context.WithCancel(r.ctx)
				flush := r.blocked("its resident part", func() error { return w.Flush(ctx, 1) })
				assert.ErrorIs(r, put.Wait(cancelled()), context.Canceled)
				r.until(func() bool { return len(flush) > 0 || r.sleeps() })
				cancel()
				assert.ErrorIs(r, <-flush, context.Canceled)
				pause.end()
			}
			r.must(w.Close(r.ctx))
		}
	})
}

// With a cost that grew with the number of requests, or with one request in each round trip, this would take minutes.
func TestVeryManyRequestsAtOnce(t *testing.T) {
	const count = 150_000
	// Neither needs an answer, so neither may wait for the requests before it. One after the other might: a stream holds
	// only one such request that it cannot send.
	t.Run("Send", func(t *testing.T) {
		veryManyRequests(t, count, func(r member, w *osc.Window[int]) error { return add.Send(r.ctx, w, []addition{{0, -1 - count/2}}, 1) })
	})
	t.Run("Put", func(t *testing.T) {
		veryManyRequests(t, count, func(r member, w *osc.Window[int]) error { return w.Put(r.ctx, []int{-1}, 1, 0) })
	})
}

// veryManyRequests gives up the later half of some calls that add one. reset then has to make the sum -1.
func veryManyRequests(t *testing.T, count int, reset func(member, *osc.Window[int]) error) {
	eachJob(t, inTheRanks(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1)
			if r.me == 1 {
				pause.undergo(r)
				r.must(w.Close(r.ctx))
				return
			}
			pause.begin(r)
			one, sums, requests := []addition{{0, 1}}, make([]int, count), make([]osc.Request, count)
			for i := range requests {
				requests[i] = add.Icall(w, one, sums[i:][:1], 1)
			}
			assert.ErrorIs(r, osc.WaitAll(cancelled(), requests[count/2:]...), context.Canceled)
			r.must(reset(r, w))
			pause.end()
			r.must(errors.Join(osc.WaitAll(r.ctx, requests[:count/2]...), add.Call(r.ctx, w, one, sums[:1], 1), w.Close(r.ctx)))
			assert.Equal(r, []int{0, count / 2, 0}, []int{sums[0], sums[count/2-1], sums[count/2]})
		}
	})
}
