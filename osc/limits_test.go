package osc_test

import (
	"cmp"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

func TestWindowsOnSubCommunicators(t *testing.T) {
	each(t, setupsFor(5), 5, func(r member) {
		// Reversed, so that no rank has its number in the world.
		half, err := r.world.Split(r.ctx, r.me%2, -r.me)
		r.must(err)
		me := r.me
		r.world, r.me, r.n = half, half.Rank(), half.Size()
		w := open[int](r, 3)
		var consumed []int
		q, err := osc.NewQueue(r.ctx, half, func(_ *osc.Queue[int], record []int) error {
			consumed = append(consumed, record...)
			return nil
		})
		r.must(err)
		r.must(half.Close(r.ctx))

		mine, to := []int{me}, r.next()
		r.must(errors.Join(w.Post(r.ctx, r.previous()), w.Start(r.ctx, to), w.Lock(r.ctx, to, osc.Exclusive)))
		r.must(errors.Join(w.Append(r.ctx, mine, to), w.Accumulate(r.ctx, mine, to, 1, mpi.Sum), w.PutNotify(r.ctx, mine, to, 2, 0)))
		r.must(errors.Join(w.Unlock(r.ctx, to), w.Complete(r.ctx), w.Wait(r.ctx), q.Push(r.ctx, mine, to), q.Close(r.ctx)))
		status, err := w.WaitNotify(r.ctx, mpi.AnySource, 0)
		r.must(err)
		assert.Equal(r, r.previous(), status.Source)
		from := me%2 + 2*(r.n-1-r.previous())
		assert.Equal(r, []int{from, from, from}, w.Local())
		assert.Equal(r, []int{from}, consumed)
		r.must(w.Close(r.ctx))
	})
}

func TestFiveHundredWindows(t *testing.T) {
	transports := testjob.Transports()
	fastest := transports[len(transports)-1].With("dpu=local", mpitest.DPU(settings.DPULocal))
	each(t, []setup{{transports[0], maker{create: true}}, {fastest, maker{}}}, 2, func(r member) {
		windows := make([]*osc.Window[int], 500)
		for i := range windows {
			windows[i] = open[int](r, 2)
		}
		for i, w := range windows {
			r.must(errors.Join(w.Append(r.ctx, []int{i}, r.next()), w.Put(r.ctx, []int{-i}, r.next(), 1)))
		}
		for i, w := range windows {
			r.must(w.Fence(r.ctx))
			require.Equal(r, []int{i, -i}, w.Local())
		}
		for _, w := range windows {
			r.must(w.Close(r.ctx))
		}
	})
}

func TestPutAndGetBeyondTwoGiB(t *testing.T) {
	testenv.Memory(t, 5)
	const n, off = 1<<28 + 12345, 3
	value := func(i int) uint64 { return uint64(i)*0x9e3779b97f4a7c15 + 1 }
	check := func(r member, got []uint64) {
		for i, v := range got {
			if v != value(i) {
				require.Equal(r, value(i), v, "element %d", i)
			}
		}
	}
	// Over TCP the data passes through the most hands.
	each(t, tcp()[:1], 2, func(r member) {
		w := open[uint64](r, r.me*(off+n))
		if r.me == 1 {
			r.must(w.Fence(r.ctx))
			check(r, w.Local()[off:])
			r.must(w.Close(r.ctx))
			return
		}
		buf := make([]uint64, n)
		for i := range buf {
			buf[i] = value(i)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r.must(errors.Join(w.Put(r.ctx, buf, 1, off), w.Fence(r.ctx)))
		clear(buf)
		r.must(w.Get(r.ctx, buf, 1, off))
		runtime.ReadMemStats(&after)
		assert.Less(r, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
		check(r, buf)
		last, err := w.FetchOp(r.ctx, 0, 1, off+n-1, mpi.NoOp)
		r.must(err)
		assert.Equal(r, value(n-1), last)
		r.must(w.Close(r.ctx))
	})
}

// The count covers the whole process, so the target and the worker as well.
func TestSmallOperationsDoNotAllocate(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector makes sync.Pool drop its buffers: run without -race")
	}
	const runs = 40
	each(t, andResident(everySetup()), 2, func(r member) {
		w := open[int64](r, 1024)
		var err error
		buf, offs, column := make([]int64, 2), []int{9, 3}, osc.Strides{Count: 2, Len: 1, Local: 1, Remote: 8}
		flush := func(err error) error { return cmp.Or(err, w.Flush(r.ctx, 1)) }
		// The count covers the whole process, so rank 1 must be past its set-up, and then only wait.
		r.barrier()
		for name, call := range map[string]func() error{
			"Put":         func() error { return flush(w.Put(r.ctx, buf, 1, 0)) },
			"Get":         func() error { return w.Get(r.ctx, buf, 1, 0) },
			"Iput":        func() error { return flush(w.Iput(buf, 1, 0).Wait(r.ctx)) },
			"Iget":        func() error { return w.Iget(buf, 1, 0).Wait(r.ctx) },
			"FetchOp":     func() error { return second(w.FetchOp(r.ctx, 1, 1, 0, mpi.Sum)) },
			"Prod":        func() error { return second(w.FetchOp(r.ctx, 1, 1, 0, mpi.Prod)) },
			"CompareSwap": func() error { return second(w.CompareSwap(r.ctx, 1, 2, 1, 0)) },
			"Accumulate":  func() error { return flush(w.Accumulate(r.ctx, buf, 1, 0, mpi.Sum)) },
			"Append":      func() error { return flush(w.Append(r.ctx, []int64{1, 2}, 1)) }, // which must stay on the stack
			"Scatter":     func() error { return flush(w.Scatter(r.ctx, buf, 1, offs, mpi.Xor)) },
			"Gather":      func() error { return w.Gather(r.ctx, buf, 1, offs) },
			"Igather":     func() error { return w.Igather(buf, 1, offs).Wait(r.ctx) },
			"PutStrided":  func() error { return flush(w.PutStrided(r.ctx, buf, 1, 0, column)) },
			"GetStrided":  func() error { return w.GetStrided(r.ctx, buf, 1, 0, column) },
			"Lock":        func() error { return cmp.Or(w.Lock(r.ctx, 1, osc.Shared), w.Unlock(r.ctx, 1)) },
		} {
			if r.me == 0 && (name != "Append" || !r.resident) {
				for range 3 { // to connect, and to fill the pools
					r.must(call())
				}
				assert.Zero(r, testing.AllocsPerRun(runs, func() { err = cmp.Or(err, call()) }), name)
			}
		}
		r.barrier()
		r.must(errors.Join(err, w.Close(r.ctx)))

		// A consumer allocates a little each time that it falls asleep, which is at most once for a pack.
		q, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[int64], []int64) error { return nil })
		r.must(err)
		if r.me == 0 {
			assert.Zero(r, testing.AllocsPerRun(5000, func() { err = cmp.Or(err, q.Push(r.ctx, []int64{1, 2}, 1)) }), "Push")
			assert.Zero(r, testing.AllocsPerRun(5000, func() { err = cmp.Or(err, q.Emit([]int64{1, 2}, 1)) }), "Emit")
		}
		r.must(errors.Join(err, q.Close(r.ctx)))
	})
}
