package osc_test

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/osc"
)

// Rank 0's Close fails while a rank, perhaps rank 0 itself, keeps writing to its slice.
func TestNothingWritesToTheSliceAfterAFailedClose(t *testing.T) {
	const size = 2 << 20
	put := func(r member, w *osc.Window[byte], src []byte) error { return w.Put(r.ctx, src, 0, 0) }
	for name, c := range map[string]struct {
		writer int
		setups []setup
		write  func(member, *osc.Window[byte], []byte) error
	}{
		"Put":         {1, setupsOf(testjob.Transports()...), put},
		"Put to self": {0, tcp()[1:], put},
		"Append": {1, setupsOf(testjob.Placements()...), func(r member, w *osc.Window[byte], src []byte) error {
			return w.Append(r.ctx, src[:size/8], 0)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachJob(t, c.setups, 2, func(*testing.T) func(member) {
				begun, ended := make(chan struct{}), make(chan struct{})
				var closed atomic.Bool
				return func(r member) {
					w := open[byte](r, size)
					local := w.Local()
					r.barrier()
					if r.me == c.writer {
						go func() {
							defer close(ended)
							src := bytes.Repeat([]byte{1}, size)
							assert.NoError(r, errors.Join(c.write(r, w, src), w.Flush(r.ctx, 0)))
							close(begun)
							for !closed.Load() && c.write(r, w, src) == nil {
								continue
							}
							_ = w.Flush(r.ctx, 0) // only to have all of it arrive
						}()
					}
					if r.me == 1 {
						<-ended
						assert.Error(r, w.Close(r.ctx))
						return
					}
					<-begun
					err := w.Close(cancelled())
					for at := size - 1; at > 0; at -= 4096 {
						local[at] = 2
					}
					closed.Store(true)
					<-ended
					assert.ErrorIs(r, err, context.Canceled)
					assert.NotErrorIs(r, err, mpi.ErrMemoryInUse)
					assert.Equal(r, size/4096, bytes.Count(local, []byte{2}))
				}
			})
		})
	}
}

func TestAFailedCloseWithdrawsItsRequests(t *testing.T) {
	eachJob(t, tcp(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 1)
			w.Local()[0] = 7
			r.must(w.Fence(r.ctx))
			if r.me == 1 {
				pause.undergo(r)
				assert.Error(r, w.Close(r.ctx))
				r.tell(0)
				return
			}
			pause.begin(r)
			dst := []int{0}
			get := w.Iget(dst, 1, 0)
			assert.ErrorIs(r, w.Close(cancelled()), context.Canceled)
			pause.end()
			r.hear(1)
			assert.ErrorIs(r, get.Wait(r.ctx), mpi.ErrClosed)
			assert.Zero(r, dst[0])
		}
	})
}

func TestCloseFailsEverywhereIfOneRankCancelsIt(t *testing.T) {
	for _, early := range []bool{true, false} {
		each(t, directSetups(), 3, func(r member) {
			w := open[int](r, 1)
			r.barrier()
			var closing <-chan error
			if r.me == 0 && early {
				closing = r.blocked("on the collectives of window #", func() error { return w.Close(r.ctx) })
			}
			r.barrier()
			if r.me == 2 {
				assert.ErrorIs(r, w.Close(cancelled()), context.Canceled)
			}
			r.barrier()
			if closing != nil {
				assert.ErrorContains(r, <-closing, "closing a window failed on rank 2")
			} else if r.me == 0 {
				assert.ErrorContains(r, w.Close(r.ctx), "closing a window failed on rank 2")
			}
			r.barrier()
			if r.me == 1 {
				_ = w.Put(r.ctx, []int{1}, 0, 0) // the loss may show only at the flush
				assert.Error(r, w.Close(r.ctx))
			}
		})
	}
}

func TestCloseAfterAFailedFenceWaitsForEveryRank(t *testing.T) {
	each(t, setupsOf(testjob.Transports()...), 3, func(r member) {
		r.create = true // the slice has to outlast the window
		w := open[int](r, 1)
		local := w.Local()
		ctx := r.ctx
		if r.me == 2 {
			ctx = cancelled()
		}
		assert.Error(r, w.Fence(ctx))
		if r.me == 0 {
			closing := r.blocked("of window #", func() error { return w.Close(r.ctx) })
			r.tell(1)
			r.must(<-closing)
			assert.Equal(r, 1, local[0])
			return
		}
		if r.me == 1 {
			r.hear(0)
			r.must(w.Put(r.ctx, []int{1}, 0, 0))
		}
		r.must(w.Close(r.ctx))
	})
}

// halfOpen makes a constructor succeed on rank 0, and be cancelled on rank 1 after that has sent its description. Each
// rank is stalled in turn: rank 0 while they agree, and rank 1 while they exchange descriptions.
func halfOpen(r member, turn chan struct{}, construct func(parent *mpi.Comm) error) {
	parent, err := r.world.Dup(r.ctx)
	r.must(err)
	r.must(parent.Barrier(r.ctx)) // which makes any board
	if r.me == 1 {
		<-turn
	}
	result := r.blocked("part in opening a window", func() error { return construct(parent) })
	resume := r.stall()
	turn <- struct{}{}
	<-turn
	if r.me == 0 {
		resume()
		r.must(<-result)
		turn <- struct{}{}
		return
	}
	// A context that ended now would race with rank 0's part, which has arrived.
	(*rank.Comm)(parent).Group().Context.Revoke(0, context.Canceled)
	resume()
	assert.ErrorIs(r, <-result, context.Canceled)
}

func TestNothingHangsOnAWindowThatARankLacks(t *testing.T) {
	eachJob(t, directSetups(), 2, func(*testing.T) func(member) {
		turn := make(chan struct{})
		return func(r member) {
			var w *osc.Window[int]
			halfOpen(r, turn, func(parent *mpi.Comm) (err error) {
				if r.create {
					w, err = osc.Create(r.ctx, parent, make([]int, 1))
				} else {
					w, err = osc.Allocate[int](r.ctx, parent, 1)
				}
				return err
			})
			if r.me == 0 {
				assert.ErrorContains(r, w.WaitAppended(r.ctx, 1), "opening a window failed on rank 1")
				assert.ErrorContains(r, second(w.WaitNotify(r.ctx, mpi.AnySource, 0)), "opening a window failed on rank 1")
				assert.ErrorIs(r, second(w.WaitNotify(r.ctx, 1, 0)), mpi.ErrClosed)
				assert.ErrorIs(r, w.Start(r.ctx, 1), mpi.ErrClosed)
				assert.ErrorIs(r, errors.Join(w.Post(r.ctx, 1), w.Wait(r.ctx)), mpi.ErrClosed)
				assert.ErrorIs(r, w.Lock(r.ctx, 1, osc.Exclusive), mpi.ErrClosed)
				assert.Error(r, errors.Join(w.Append(r.ctx, []int{1}, 1), w.Flush(r.ctx, 1)))
				assert.Error(r, w.Fence(r.ctx))
				assert.ErrorContains(r, w.Close(r.ctx), "opening a window failed on rank 1")
			}
			r.barrier()
		}
	})
}

func TestNothingHangsOnAQueueThatARankLacks(t *testing.T) {
	eachJob(t, placements(), 2, func(*testing.T) func(member) {
		turn := make(chan struct{})
		return func(r member) {
			var q *osc.Queue[int]
			halfOpen(r, turn, func(parent *mpi.Comm) (err error) {
				q, err = osc.NewQueue(r.ctx, parent, func(*osc.Queue[int], []int) error { return nil }, osc.QueueSize(1024))
				return err
			})
			if r.me == 0 {
				for i := 0; i < 1<<17 && q.Push(r.ctx, []int{i}, 1) == nil; i++ {
					continue
				}
				assert.Error(r, q.Close(r.ctx))
			}
			r.barrier()
		}
	})
}
