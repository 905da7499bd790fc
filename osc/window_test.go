package osc_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// rangeCalls returns each call that addresses n elements from an offset on. None writes anything but ones.
func rangeCalls(ctx context.Context, w *osc.Window[int], to, off, n int) map[string]func() error {
	ones, dst, offs := slices.Repeat([]int{1}, n), make([]int, n), make([]int, n)
	for i := range offs {
		offs[i] = off + i
	}
	strides := osc.Strides{Count: n, Len: 1, Local: 1, Remote: 1}
	calls := map[string]func() error{
		"Put":           func() error { return w.Put(ctx, ones, to, off) },
		"Get":           func() error { return w.Get(ctx, dst, to, off) },
		"Iput":          func() error { return w.Iput(ones, to, off).Wait(ctx) },
		"Iget":          func() error { return w.Iget(dst, to, off).Wait(ctx) },
		"PutNotify":     func() error { return w.PutNotify(ctx, ones, to, off, 0) },
		"PutStrided":    func() error { return w.PutStrided(ctx, ones, to, off, strides) },
		"GetStrided":    func() error { return w.GetStrided(ctx, dst, to, off, strides) },
		"Accumulate":    func() error { return w.Accumulate(ctx, ones, to, off, mpi.Or) },
		"GetAccumulate": func() error { return w.GetAccumulate(ctx, ones, dst, to, off, mpi.Or) },
		"Scatter":       func() error { return w.Scatter(ctx, ones, to, offs, mpi.Or) },
		"Gather":        func() error { return w.Gather(ctx, dst, to, offs) },
	}
	if n == 1 {
		calls["FetchOp"] = func() error { return second(w.FetchOp(ctx, 1, to, off, mpi.Or)) }
		calls["CompareSwap"] = func() error { return second(w.CompareSwap(ctx, 0, 1, to, off)) }
	}
	return calls
}

// rankCalls adds to rangeCalls those that name only a rank.
func rankCalls(ctx context.Context, w *osc.Window[int], to, off, n int) map[string]func() error {
	calls := rangeCalls(ctx, w, to, off, n)
	calls["Append"] = func() error { return w.Append(ctx, slices.Repeat([]int{1}, n), to) }
	calls["Flush"] = func() error { return w.Flush(ctx, to) }
	return calls
}

func allCalls(ctx context.Context, w *osc.Window[int], to int) map[string]func() error {
	calls := rankCalls(ctx, w, to, 0, 1)
	for name, f := range map[string]func(context.Context) error{
		"FlushAll": w.FlushAll, "Fence": w.Fence, "Close": w.Close, "LockAll": w.LockAll, "UnlockAll": w.UnlockAll,
		"Complete": w.Complete, "Wait": w.Wait, "ResetAppended": w.ResetAppended,
	} {
		calls[name] = func() error { return f(ctx) }
	}
	calls["Lock"] = func() error { return w.Lock(ctx, to, osc.Shared) }
	calls["Unlock"] = func() error { return w.Unlock(ctx, to) }
	calls["Post"] = func() error { return w.Post(ctx, to) }
	calls["Start"] = func() error { return w.Start(ctx, to) }
	calls["View"] = func() error { return second(w.View(to)) }
	calls["WaitNotify"] = func() error { return second(w.WaitNotify(ctx, to, 0)) }
	calls["WaitAppended"] = func() error { return w.WaitAppended(ctx, 1) }
	return calls
}

func TestOutOfRangeWritesNothing(t *testing.T) {
	each(t, andResident(directSetups()), 2, func(r member) {
		w := open[int](r, 4+4*r.me)
		to := r.next()
		size := w.Len(to)
		assert.Equal(r, 4+4*to, size)
		for _, span := range [][2]int{{-1, 1}, {-1, 2}, {size, 1}, {size - 1, 2}, {0, size + 1}, {math.MaxInt, 1}, {math.MinInt, 1}, {1 << 61, 1}} {
			for name, call := range rangeCalls(r.ctx, w, to, span[0], span[1]) {
				assert.ErrorIs(r, call(), osc.ErrRange, "%s of %v", name, span)
			}
		}
		ones := slices.Repeat([]int{1}, 8)
		for _, s := range []osc.Strides{{Count: 2, Len: 1, Local: 1, Remote: size}, {Count: 5, Len: 1, Local: 1, Remote: 1 << 62}} {
			assert.ErrorIs(r, w.PutStrided(r.ctx, ones, to, 0, s), osc.ErrRange)
		}
		for want, strides := range map[string][]osc.Strides{
			"beyond a buffer": {{Count: 2, Len: 1, Local: 8, Remote: 1}, {Count: math.MaxInt, Len: 2, Local: 2, Remote: 2}, {Count: 1, Len: 9}},
			"shorter than":    {{Count: -1}, {Count: 1, Len: -1}, {Count: 2, Len: 2, Local: 2, Remote: 1}, {Count: 2, Len: 1, Local: -1, Remote: 1}},
		} {
			for _, s := range strides {
				assert.ErrorContains(r, w.PutStrided(r.ctx, ones, to, 0, s), want)
				assert.ErrorContains(r, w.GetStrided(r.ctx, ones, to, 0, s), want)
			}
		}
		assert.ErrorContains(r, w.Scatter(r.ctx, ones, to, []int{0}, mpi.Sum), "8 values for 1 offsets")
		assert.ErrorContains(r, w.Gather(r.ctx, ones, to, []int{0}), "8 values for 1 offsets")
		assert.ErrorContains(r, w.GetAccumulate(r.ctx, ones, ones[:1], to, 0, mpi.Sum), "8 values for 1 results")
		r.must(w.Fence(r.ctx))
		assert.Equal(r, make([]int, 4+4*r.me), own(r, w))
		r.must(w.Close(r.ctx))
	})
}

func TestCallsThatDoNothing(t *testing.T) {
	each(t, everySetup(), 3, func(r member) {
		w := open[int](r, 2*r.me)
		for to := range r.n {
			for name, call := range rankCalls(r.ctx, w, to, w.Len(to), 0) {
				assert.NoError(r, call(), "empty %s", name)
			}
		}
		calls := allCalls(r.ctx, w, mpi.NoRank)
		for _, name := range []string{"Close", "UnlockAll", "Complete", "Wait", "WaitAppended", "Fence", "LockAll", "ResetAppended"} {
			delete(calls, name)
		}
		for name, call := range calls {
			assert.NoError(r, call(), "%s with NoRank", name)
		}
		for name, call := range rankCalls(cancelled(), w, 2, 0, 1) {
			if name != "Flush" && name != "Iput" && name != "Iget" {
				assert.ErrorIs(r, call(), context.Canceled, name)
			}
		}
		r.must(errors.Join(w.Fence(r.ctx), w.WaitAppended(r.ctx, 0), osc.WaitAll(r.ctx), osc.Request{}.Wait(r.ctx)))
		assert.Empty(r, w.Appended())
		assert.True(r, slices.Equal(make([]int, 2*r.me), w.Local()))
		r.must(w.Close(r.ctx))
	})
}

func TestErrorsNameTheOperationAndTheRank(t *testing.T) {
	each(t, tcp()[:1], 1, func(r member) {
		w := open[int](r, 1)
		for name, call := range rankCalls(r.ctx, w, 7, 0, 1) {
			assert.Regexp(r, "^osc: "+name+" (to|from|on) rank 7: no such rank", call())
		}
		for _, w := range []*osc.Window[int]{nil, {}} {
			for name, call := range allCalls(r.ctx, w, 0) {
				assert.Regexp(r, "^osc: "+name+".*: nil window", call())
			}
			assert.Empty(r, w.Local())
			assert.Empty(r, w.Appended())
		}
		assert.ErrorContains(r, second(osc.Allocate[int](r.ctx, nil, 1)), "nil or zero communicator")
		assert.ErrorContains(r, second(osc.Allocate[int](r.ctx, &mpi.Comm{}, 1)), "nil or zero communicator")
	})
}

func TestCreationFailsOnAllRanksOrNone(t *testing.T) {
	each(t, directSetups(), 3, func(r member) {
		for _, c := range []struct {
			want string
			odd  func() error
		}{
			{"disagree on the element type", func() error { return second(osc.Allocate[float64](r.ctx, r.world, 1)) }},
			{"disagree on the element type", func() error {
				return second(osc.NewQueue(r.ctx, r.world, func(*osc.Queue[int], []int) error { return nil }))
			}},
			{"string holds pointers", func() error { return second(osc.Create(r.ctx, r.world, []string{""})) }},
			{"has no size", func() error { return second(osc.Create(r.ctx, r.world, []struct{}{{}})) }},
			{"cannot have -1 elements", func() error { return second(osc.Allocate[int](r.ctx, r.world, -1)) }},
			{"cannot allocate memory", func() error { return second(osc.Allocate[int](r.ctx, r.world, 1<<56)) }},
			{"nil consumer", func() error { return second(osc.NewQueue[int](r.ctx, r.world, nil)) }},
			{"cannot have 0 bytes", func() error {
				return second(osc.NewQueue(r.ctx, r.world, func(*osc.Queue[int], []int) error { return nil }, osc.QueueSize(0)))
			}},
		} {
			if r.me == 1 {
				assert.ErrorContains(r, c.odd(), c.want)
			} else {
				assert.ErrorContains(r, second(osc.Allocate[int](r.ctx, r.world, 1)), c.want)
			}
		}
		r.must(open[int](r, 1).Close(r.ctx))
	})
}

func TestView(t *testing.T) {
	each(t, everySetup(), 2, func(r member) {
		w := open[int](r, 3)
		mine, err := w.View(r.me)
		r.must(err)
		assert.Same(r, &w.Local()[0], &mine[0])
		view, err := w.View(r.next())
		if r.create || strings.Contains(r.Name(), "/tcp") {
			assert.ErrorIs(r, err, osc.ErrNotMapped)
			r.must(w.Close(r.ctx))
			return
		}
		r.must(err)
		copy(view, []int{1, 2, r.me, 4})
		r.must(w.Fence(r.ctx))
		assert.Equal(r, []int{1, 2, r.next()}, w.Local())
		r.must(w.Close(r.ctx))
		assert.Equal(r, []int{0, 0, 0}, view)
	})
}

func TestAfterClose(t *testing.T) {
	each(t, everySetup(), 2, func(r member) {
		w := open[int](r, 2)
		r.must(errors.Join(w.Append(r.ctx, []int{7}, r.next()), w.Fence(r.ctx)))
		local, appended := w.Local(), w.Appended()
		r.barrier()
		r.must(w.Put(r.ctx, []int{8}, r.next(), 1))
		r.must(w.Close(r.ctx))
		want := []int{0, 0}
		if r.create {
			want = []int{7, 8}
		}
		assert.Equal(r, want, local)
		assert.Equal(r, want[:1], appended)
		local[0] = 9
		for name, call := range allCalls(r.ctx, w, r.next()) {
			assert.ErrorIs(r, call(), mpi.ErrClosed, name)
		}
	})
}

func TestClosingTheWorldClosesItsWindows(t *testing.T) {
	each(t, everySetup(), 2, func(r member) {
		w := open[int](r, 1)
		r.must(errors.Join(w.Put(r.ctx, []int{1}, r.next(), 0), w.Fence(r.ctx)))
		r.must(r.world.Close(r.ctx))
		w.Local()[0]++
		for name, call := range allCalls(r.ctx, w, r.next()) {
			assert.ErrorIs(r, call(), mpi.ErrClosed, name)
		}
		assert.ErrorIs(r, second(osc.Allocate[int](r.ctx, r.world, 1)), mpi.ErrClosed)
	})
}

func TestCloseWhileOthersUseTheWindow(t *testing.T) {
	each(t, andResident(everySetup()), 2, func(r member) {
		w := open[int](r, 16)
		var users sync.WaitGroup
		var started atomic.Int64
		calls := rankCalls(r.ctx, w, r.next(), 0, 1)
		delete(calls, "Append")
		calls["Lock"] = func() error { return errors.Join(w.Lock(r.ctx, r.next(), osc.Exclusive), w.Unlock(r.ctx, r.next())) }
		// Each has its own element, because plain accesses to the same one would race.
		for i, name := range slices.Sorted(maps.Keys(calls)) {
			call := calls[name]
			if apart := rangeCalls(r.ctx, w, r.next(), i, 1)[name]; apart != nil {
				call = apart
			}
			users.Go(func() {
				err := call()
				for started.Add(1); err == nil; err = call() {
					runtime.Gosched()
				}
				assert.ErrorIs(r, err, mpi.ErrClosed, name)
			})
		}
		r.until(func() bool { return started.Load() == int64(len(calls)) })
		r.must(w.Close(r.ctx))
		users.Wait()
	})
}

func TestCloseAfterAFailedFence(t *testing.T) {
	each(t, everySetup(), 3, func(r member) {
		w, other := open[int](r, 4), open[int](r, 1)
		r.must(errors.Join(w.Put(r.ctx, []int{1}, r.next(), 3), w.Append(r.ctx, []int{1}, r.next())))
		r.barrier()
		if r.me == 1 {
			assert.ErrorIs(r, w.Fence(cancelled()), context.Canceled)
		} else {
			// Its flush may find that a target has closed already, which is not the cause.
			assert.ErrorContains(r, w.Fence(r.ctx), "Fence failed on rank 1")
		}
		assert.Error(r, w.Fence(r.ctx))
		r.must(w.Close(r.ctx))
		r.must(errors.Join(other.Fence(r.ctx), other.Close(r.ctx)))
	})
}

func TestACancelledCloseGivesTheSliceBack(t *testing.T) {
	eachJob(t, placements(), 2, func(*testing.T) func(member) {
		closed, put := make(chan struct{}), make(chan struct{})
		return func(r member) {
			buf := make([]int, 1)
			w, err := osc.Create(r.ctx, r.world, buf)
			r.must(errors.Join(err, w.Get(r.ctx, make([]int, 1), 1, 0)))
			r.barrier()
			if r.me == 1 {
				assert.ErrorIs(r, w.Close(cancelled()), context.Canceled)
				resume := r.stall()
				close(closed)
				<-put
				resume()
			} else {
				<-closed
				_ = w.Put(r.ctx, []int{1}, 1, 0) // the revocation may show only at a flush
				close(put)
				assert.ErrorContains(r, w.Close(r.ctx), "closing a window failed on rank 1")
			}
			r.barrier()
			assert.Zero(r, buf[0])
		}
	})
}

func TestRequests(t *testing.T) {
	eachJob(t, tcp(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 2)
			copy(w.Local(), []int{5, 6})
			r.must(w.Fence(r.ctx))
			if r.me == 1 {
				pause.undergo(r)
				r.must(w.Close(r.ctx))
				return
			}
			pause.begin(r)
			dst := make([]int, 4)
			given, tested, fenced := w.Iget(dst[:1], 1, 0), w.Iget(dst[1:2], 1, 1), w.Iget(dst[2:3], 1, 0)
			assert.False(r, tested.Test())
			assert.ErrorIs(r, given.Wait(cancelled()), context.Canceled)
			assert.ErrorIs(r, w.Flush(cancelled(), 1), context.Canceled)
			ctx, cancel := context.WithCancel(r.ctx)
			get := r.blocked("a one-sided operation on rank 1", func() error { return w.Get(ctx, dst[3:], 1, 0) })
			all := r.blocked("with 2 of 3 pending\n  request 0: Iget from rank 1, a one-sided operation on rank 1 (world rank 1) of window #", func() error {
				return osc.WaitAll(ctx, w.Iget(make([]int, 1), 1, 0), osc.Request{}, w.Iget(make([]int, 1), 1, 1))
			})
			cancel()
			assert.ErrorIs(r, <-get, context.Canceled)
			assert.ErrorIs(r, <-all, context.Canceled)
			pause.end()
			r.until(tested.Test)
			r.must(errors.Join(tested.Wait(r.ctx), w.Close(r.ctx)))
			assert.Equal(r, []int{0, 6, 5, 0}, dst)
			r.must(fenced.Wait(r.ctx))
			assert.ErrorContains(r, fenced.Wait(r.ctx), "Iget from rank 1: the request has been waited for already")
		}
	})
}

func TestIssuedWorkGoesOutByItself(t *testing.T) {
	eachJob(t, everySetup(), 2, func(*testing.T) func(member) {
		seen := make(chan struct{})
		return func(r member) {
			w := open[int](r, 8)
			one := []int{1}
			for i, issue := range []func() error{
				func() error { return w.Append(r.ctx, one, 1) },
				func() error { return w.Put(r.ctx, one, 1, 1) },
				func() error { w.Iput(one, 1, 2); return nil },
				func() error { return w.Accumulate(r.ctx, one, 1, 3, mpi.Sum) },
				func() error { return w.Scatter(r.ctx, one, 1, []int{4}, mpi.Sum) },
				func() error {
					return w.PutStrided(r.ctx, []int{1, 1}, 1, 5, osc.Strides{Count: 2, Len: 1, Local: 1, Remote: 2})
				},
			} {
				if r.me == 0 {
					r.must(issue())
					select {
					case <-seen:
					case <-r.ctx.Done():
					}
					continue
				}
				r.until(func() bool { return peek(w.Local(), i) == 1 })
				seen <- struct{}{}
			}
			r.must(w.Close(r.ctx))
		}
	})
}

// peek reads an element without the synchronisation that would move things along.
//
//go:norace
func peek(s []int, i int) int { return s[i] }
