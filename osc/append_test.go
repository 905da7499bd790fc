package osc_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// framed returns an origin's i-th record, which starts with its own length. A few are larger than a pack.
func framed(origin, i int) []int32 {
	n := 3 + rand.New(rand.NewPCG(uint64(origin), uint64(i))).IntN(30)
	if i%23 == 11 {
		n *= 700
	}
	record := slices.Repeat([]int32{int32(i ^ origin)}, n)
	record[0], record[1], record[2] = int32(n), int32(origin), int32(i)
	return record
}

// checkLog requires that a log holds whole records, which go on from those that next counts for each origin.
func checkLog(r member, log []int32, next []int) {
	for len(log) > 0 {
		origin := int(log[1])
		want := framed(origin, next[origin])
		require.True(r, len(want) <= len(log) && slices.Equal(want, log[:len(want)]), "got %v for record %d of %d", log[:3], next[origin], origin)
		next[origin]++
		log = log[len(want):]
	}
}

// The windows are too small, so senders go by FullError's counts to send the rest in later rounds.
func TestAppendsArriveOnceInOrderAndWhole(t *testing.T) {
	const perOrigin, size = 40, 25000
	for _, n := range rankCounts {
		each(t, setupsFor(n), n, func(r member) {
			w := open[int32](r, size)
			targets := slices.Compact([]int{0, r.n - 1})
			sent, next, pending := make([]int, r.n), make([]int, r.n), []int{1}
			for pending[0] > 0 {
				for _, to := range targets {
					for i := sent[to]; i < perOrigin; i++ {
						r.must(w.Append(r.ctx, framed(r.me, i), to))
					}
				}
				checkLog(r, w.Appended(), slices.Clone(next))
				pending[0] = 0
				for _, to := range targets {
					err := w.Flush(r.ctx, to)
					full, ok := errors.AsType[*osc.FullError](err)
					if !ok {
						r.must(err)
						sent[to] = perOrigin
						continue
					}
					require.Equal(r, osc.FullError{Rank: to, Stored: full.Stored, Dropped: perOrigin - sent[to] - full.Stored}, *full)
					sent[to] += full.Stored
					pending[0]++
				}
				r.must(w.Fence(r.ctx))
				checkLog(r, w.Appended(), next)
				r.must(errors.Join(w.ResetAppended(r.ctx), w.Fence(r.ctx)))
				r.must(mpi.Allreduce(r.ctx, r.world, pending, pending, mpi.Sum))
			}
			if slices.Contains(targets, r.me) {
				assert.Equal(r, slices.Repeat([]int{perOrigin}, r.n), next)
			}
			r.must(w.Close(r.ctx))
		})
	}
}

func TestFullWindowDropsUntilTheNextFlush(t *testing.T) {
	each(t, everySetup(), 2, func(r member) {
		w := open[int](r, 4)
		to := r.next()
		r.must(errors.Join(w.Append(r.ctx, []int{1, 2}, to), w.Append(r.ctx, []int{3, 4, 5}, to), w.Append(r.ctx, []int{6}, to)))
		err := w.Fence(r.ctx)
		assert.ErrorIs(r, err, osc.ErrFull)
		full, _ := errors.AsType[*osc.FullError](err)
		assert.Equal(r, &osc.FullError{Rank: to, Stored: 1, Dropped: 2}, full)
		assert.Equal(r, []int{1, 2}, w.Appended())
		r.must(w.Fence(r.ctx))

		r.must(errors.Join(w.Append(r.ctx, []int{7, 8}, to), w.Fence(r.ctx)))
		assert.Equal(r, []int{1, 2, 7, 8}, w.Appended())

		// These synchronise all the same.
		overflow := func() { r.must(w.Append(r.ctx, []int{9}, to)) }
		r.must(w.Lock(r.ctx, to, osc.Exclusive))
		overflow()
		assert.ErrorIs(r, w.Unlock(r.ctx, to), osc.ErrFull)
		r.must(w.Lock(r.ctx, to, osc.Exclusive))
		overflow()
		assert.ErrorIs(r, w.PutNotify(r.ctx, nil, to, 0, 0), osc.ErrFull)
		r.must(errors.Join(second(w.WaitNotify(r.ctx, to, 0)), w.Post(r.ctx, to), w.Start(r.ctx, to)))
		overflow()
		assert.ErrorIs(r, w.Complete(r.ctx), osc.ErrFull)
		r.must(w.Wait(r.ctx))
		overflow()
		assert.ErrorIs(r, w.Close(r.ctx), osc.ErrFull)
	})
}

func TestCancelledFlushLeavesItsReportToTheNext(t *testing.T) {
	eachJob(t, tcp(), 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 2)
			if r.me == 1 {
				pause.undergo(r)
				r.must(w.Fence(r.ctx))
				assert.Equal(r, []int{1}, w.Appended())
			} else {
				pause.begin(r)
				assert.NoError(r, errors.Join(w.Append(r.ctx, []int{1}, 1), w.Append(r.ctx, []int{2, 3}, 1)))
				assert.ErrorIs(r, w.Flush(cancelled(), 1), context.Canceled)
				pause.end()
				r.must(w.Append(r.ctx, []int{4}, 1))
				assert.EqualError(r, w.Fence(r.ctx), "osc: Fence: window of rank 1 is full: 1 appends stored, 2 dropped")
			}
			r.must(w.Close(r.ctx))
		}
	})
}

func TestWaitAppended(t *testing.T) {
	const large = 300000
	each(t, everySetup(), 2, func(r member) {
		w := open[int32](r, large+2)
		record := slices.Repeat([]int32{1, 2, 3}, large/3)
		for range 2 {
			if r.me == 0 {
				assert.ErrorIs(r, w.WaitAppended(r.ctx, large+3), osc.ErrRange)
				ctx, cancel := context.WithCancel(r.ctx)
				given := r.blocked("bytes of appends", func() error { return w.WaitAppended(ctx, 1) })
				all := r.blocked("bytes of appends", func() error { return w.WaitAppended(r.ctx, large+2) })
				cancel()
				assert.ErrorIs(r, <-given, context.Canceled)
				r.tell(1)
				r.must(w.WaitAppended(r.ctx, 1))
				assert.Equal(r, []int32{8, 9}, w.Appended())
				r.tell(1)
				r.must(<-all)
				assert.True(r, slices.Equal(record, w.Appended()[2:]))
			} else {
				r.hear(0)
				r.must(w.Append(r.ctx, []int32{8, 9}, 0))
				r.hear(0)
				r.must(w.Append(r.ctx, record, 0))
				clear(record)
				record = slices.Repeat([]int32{1, 2, 3}, large/3)
			}
			r.must(errors.Join(w.Fence(r.ctx), w.ResetAppended(r.ctx), w.Fence(r.ctx)))
			assert.Empty(r, w.Appended())
		}
		r.must(w.Close(r.ctx))
	})
}

// A worker that has to put them holds full packs back for more, but not for ever.
func TestFullPacksArriveWithoutAFlush(t *testing.T) {
	const records, size = 3, 12 << 10
	each(t, everySetup(), 2, func(r member) {
		w := open[byte](r, records*size)
		for i := range byte(records) {
			record := slices.Repeat([]byte{i}, size)
			if r.me == 1 {
				r.must(w.Append(r.ctx, record, 0))
				r.hear(0)
				continue
			}
			r.must(w.WaitAppended(r.ctx, int(i+1)*size))
			assert.True(r, slices.Equal(record, w.Appended()[int(i)*size:]))
			r.tell(1)
		}
		r.must(w.Close(r.ctx))
	})
}

// The stack may move while the call waits for the worker.
func TestALargeRecordOnTheStack(t *testing.T) {
	const n = 12 << 10
	each(t, placements(), 1, func(r member) {
		w := open[int](r, n)
		var record [n]int
		record[0], record[n-1] = 1, 2
		r.must(errors.Join(w.Append(r.ctx, record[:], 0), w.Flush(r.ctx, 0)))
		assert.True(r, record == [n]int(w.Appended()))
		r.must(w.Close(r.ctx))
	})
}
