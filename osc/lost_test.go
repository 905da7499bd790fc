package osc_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// These tests are about calls that synchronise while work is lost. Package sim tries many more interleavings.

// sleeps reports whether a goroutine of this rank is asleep in the library.
func (r member) sleeps() bool { return strings.Contains(r.owner().Describe(), "waits") }

// withoutWorker has the target serve appends itself, so that a pause holds them up.
func withoutWorker() []setup {
	return setupsOf(testjob.Transports()[0].With("dpu=off", mpitest.DPU(settings.DPUOff)))
}

// Rank 0 gets the news that a launcher would bring.
func TestFlushAllFailsWhenATargetHasDied(t *testing.T) {
	eachJob(t, directSetups(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			put, get, unused := open[int](r, 1), open[int](r, 1), open[int](r, 1)
			if r.me == 1 {
				pause.undergo(r)
				return
			}
			defer pause.end()
			r.must(get.Get(r.ctx, []int{0}, 1, 0))
			pause.begin(r)
			r.must(put.Put(r.ctx, []int{1}, 1, 0))
			get.Iget([]int{0}, 1, 0)
			r.owner().RankFailed(1, errors.New("killed"))
			for range 2 {
				assert.ErrorIs(r, put.FlushAll(r.ctx), mpi.ErrPeerFailed)
				assert.ErrorIs(r, get.FlushAll(r.ctx), mpi.ErrPeerFailed)
			}
			r.must(unused.FlushAll(r.ctx))
		}
	})
}

func TestEveryFlushUnderWayHearsOfADrop(t *testing.T) {
	eachJob(t, withoutWorker(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1)
			if r.me == 1 {
				pause.undergo(r)
			} else {
				pause.begin(r)
				r.must(w.Append(r.ctx, []int{1, 2}, 1))
				one := r.blocked("to take appends", func() error { return w.Flush(r.ctx, 1) })
				all := r.blocked("to take appends", func() error { return w.FlushAll(r.ctx) })
				pause.end()
				assert.ErrorIs(r, <-one, osc.ErrFull)
				assert.ErrorIs(r, <-all, osc.ErrFull)
			}
			r.must(w.Close(r.ctx))
		}
	})
}

func TestEveryFlushFailsAfterARefusal(t *testing.T) {
	each(t, setupsOf(testjob.Placements()...), 2, func(r member) {
		w := open[int](r, 1)
		if r.me == 1 {
			assert.Error(r, w.Close(cancelled()))
		}
		// The worker has let go of the first window by the time that it has registered a second.
		next := open[int](r, 1)
		if r.me == 0 && w.Scatter(r.ctx, []int{1}, 1, []int{0}, mpi.Sum) == nil {
			for range 2 {
				assert.Error(r, w.Flush(r.ctx, 1))
				assert.Error(r, w.FlushAll(r.ctx))
			}
		}
		r.must(next.Close(r.ctx))
	})
}

func TestADropIsReportedAfterItsWindowHasClosed(t *testing.T) {
	each(t, withoutWorker(), 2, func(r member) {
		w := open[int](r, 1)
		if r.me == 0 {
			r.must(errors.Join(w.Append(r.ctx, []int{1}, 1), w.Append(r.ctx, []int{2}, 1)))
		} else {
			r.must(w.WaitAppended(r.ctx, 1))
		}
		r.barrier()
		if r.me == 1 {
			assert.Error(r, w.Close(cancelled()))
		}
		next := open[int](r, 1)
		if r.me == 0 {
			assert.Error(r, w.Flush(r.ctx, 1))
		}
		r.must(next.Close(r.ctx))
	})
}

// Rank 0 gets the news that a launcher would bring.
func TestCompleteTellsTheLivingTargets(t *testing.T) {
	eachJob(t, tcp(), 3, func(*testing.T) func(member) {
		var done sync.WaitGroup
		done.Add(3)
		return func(r member) {
			defer done.Wait()
			defer done.Done()
			w := open[int](r, 1)
			switch r.me {
			case 0:
				r.must(errors.Join(w.Start(r.ctx, 1, 2), w.Put(r.ctx, []int{7}, 1, 0), w.Put(r.ctx, []int{7}, 2, 0)))
				r.owner().RankFailed(2, errors.New("killed"))
				assert.ErrorIs(r, w.Complete(r.ctx), mpi.ErrPeerFailed)
			case 1:
				r.must(errors.Join(w.Post(r.ctx, 0), w.Wait(r.ctx)))
				assert.Equal(r, []int{7}, w.Local())
			case 2:
				r.must(w.Post(r.ctx, 0))
			}
		}
	})
}

func TestNobodyWaitsForARankThatHasLeftTheWindow(t *testing.T) {
	for name, leave := range map[string]func(r member, w *osc.Window[int]){
		"Close":           func(r member, w *osc.Window[int]) { r.must(w.Close(r.ctx)) },
		"cancelled Close": func(r member, w *osc.Window[int]) { assert.Error(r, w.Close(cancelled())) },
		"return":          func(member, *osc.Window[int]) {},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, tcp()[:1], 2, func(r member) {
				w := open[int](r, 1)
				if r.me == 1 {
					r.must(errors.Join(w.Lock(r.ctx, 0, osc.Exclusive), w.Scatter(r.ctx, []int{7}, 0, []int{0}, mpi.Sum)))
					r.barrier()
					leave(r, w)
					return
				}
				r.must(w.Post(r.ctx, 1))
				r.barrier()
				assert.ErrorIs(r, w.Start(r.ctx, 1), mpi.ErrClosed)
				assert.ErrorIs(r, w.Wait(r.ctx), mpi.ErrClosed)
				r.must(w.Lock(r.ctx, 0, osc.Exclusive))
				assert.Equal(r, []int{7}, w.Local())
				if name == "Close" {
					r.must(w.Close(r.ctx))
				}
			})
		})
	}
}

func TestACancelledResetErasesNoLaterAppends(t *testing.T) {
	each(t, placements(), 1, func(r member) {
		w := open[int](r, 2)
		r.must(errors.Join(w.Append(r.ctx, []int{1}, 0), w.Fence(r.ctx)))
		assert.Error(r, w.ResetAppended(cancelled()))
		r.must(errors.Join(w.Fence(r.ctx), w.Append(r.ctx, []int{2}, 0), w.Fence(r.ctx)))
		assert.Equal(r, []int{1, 2}, w.Appended())
		r.must(w.Close(r.ctx))
	})
}

// The news of a death can overtake the rank's last writes, which would then land under the next holder of its lock.
func TestALostRanksLateWritesAreDropped(t *testing.T) {
	eachJob(t, tcp(), 2, func(*testing.T) func(member) {
		announced, checked := make(chan struct{}), make(chan struct{})
		return func(r member) {
			w := open[int](r, 2)
			r.barrier()
			if r.me == 1 {
				<-announced
				r.must(errors.Join(w.Put(r.ctx, []int{1}, 0, 0), w.Accumulate(r.ctx, []int{1}, 0, 1, mpi.Sum)))
				r.tell(0)
				<-checked
				return
			}
			defer close(checked)
			r.owner().RankFailed(1, errors.New("killed"))
			close(announced)
			r.until(func() bool { return second(mpi.Recv[byte](r.ctx, r.world, nil, 1, 0)) == nil })
			assert.Equal(r, []int{0, 0}, w.Local())
		}
	})
}
