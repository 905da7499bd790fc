package osc_test

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/osc"
)

type addition struct{ Offset, Amount int }

var add = osc.NewProc("add", func(part []int, _ int, a addition) int {
	part[a.Offset] += a.Amount
	return part[a.Offset]
}).Prefetch(func(part []int, a addition) int {
	hints.Add(1)
	_ = part[a.Offset] // so that a bad argument makes this panic too
	return a.Offset - 1<<50
})

// hints counts the calls of add's hint, all of which are wrong.
var hints atomic.Int64

// fold is sensitive to the order of one origin's calls, whose state is the element with its rank.
var fold = osc.NewProc("fold", func(part []int, from int, v int16) int {
	part[from] = 31*part[from] + int(v)
	return part[from]
})

func TestProceduresRunOnceAndInOrder(t *testing.T) {
	for _, n := range rankCounts {
		setups := residentSetups()
		if n != 3 {
			setups = andResident(nil)
		}
		each(t, setups, n, func(r member) {
			w, rng := open[int](r, n), rand.New(rand.NewPCG(uint64(n), uint64(r.me)))
			model := make([]int, n)
			var checks []func()
			for range 120 / n {
				to, args := rng.IntN(n), make([]int16, rng.IntN([]int{3, 3, 200, 20_000}[rng.IntN(4)]))
				want, got := make([]int, len(args)), make([]int, len(args))
				for i := range args {
					args[i] = int16(rng.Int())
					model[to] = 31*model[to] + int(args[i])
					want[i] = model[to]
				}
				switch rng.IntN(3) {
				case 0:
					r.must(fold.Send(r.ctx, w, args, to))
					clear(args)
				case 1:
					r.must(fold.Call(r.ctx, w, args, got, to))
					require.True(r, slices.Equal(want, got), "Call")
				default:
					request := fold.Icall(w, args, got, to)
					checks = append(checks, func() {
						r.must(request.Wait(r.ctx))
						require.True(r, slices.Equal(want, got), "Icall")
					})
				}
				model[to]++
				r.must([]func() error{
					func() error { return add.Send(r.ctx, w, []addition{{r.me, 1}}, to) },
					func() error { return w.Scatter(r.ctx, []int{1}, to, []int{r.me}, mpi.Sum) },
					func() error { return w.Accumulate(r.ctx, []int{1}, to, r.me, mpi.Sum) },
					func() error { return w.Put(r.ctx, model[to:][:1], to, r.me) },
				}[rng.IntN(4)]())
			}
			for _, check := range slices.Backward(checks) {
				check()
			}
			r.must(w.Fence(r.ctx))
			want := make([]int, n)
			r.must(mpi.Alltoall(r.ctx, r.world, model, want))
			assert.Equal(r, want, own(r, w))
			r.must(w.Close(r.ctx))
		})
	}
}

func TestManyGoroutinesCallAtOnce(t *testing.T) {
	const callers, rounds = 4, 200
	each(t, andResident(nil), 2, func(r member) {
		w := open[int](r, 1)
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				last, got := 0, []int{0}
				for range rounds {
					assert.NoError(r, errors.Join(add.Send(r.ctx, w, []addition{{0, 1}}, 0), add.Call(r.ctx, w, []addition{{0, 1}}, got, 0)))
					assert.GreaterOrEqual(r, got[0], last+2)
					last = got[0]
				}
			})
		}
		all.Wait()
		r.must(w.Fence(r.ctx))
		assert.Equal(r, []int{2 * callers * rounds * 2 * (1 - r.me)}, own(r, w))
		r.must(w.Close(r.ctx))
	})
}

func TestCallsAreCounted(t *testing.T) {
	each(t, inTheRanks(), 1, func(r member) {
		w := open[int](r, 1)
		r.must(errors.Join(add.Send(r.ctx, w, make([]addition, 3), 0), add.Call(r.ctx, w, make([]addition, 2), make([]int, 2), 0)))
		report, calls := r.report(), trace.Count{Ops: 5, Bytes: 80}
		assert.Contains(r, report.Flows, trace.Flow{Kind: trace.Calls, Count: calls})
		assert.Contains(r, report.Executed, trace.StatsRow{Transport: "self", Op: "call", Count: calls})
		r.must(w.Close(r.ctx))
	})
}

func TestAHintIsAskedOnceForEachArgument(t *testing.T) {
	each(t, inTheRanks(), 1, func(r member) {
		w, before := open[int](r, 1), hints.Load()
		r.must(errors.Join(add.Send(r.ctx, w, slices.Repeat([]addition{{0, 1}}, 100), 0), w.Flush(r.ctx, 0)))
		assert.EqualValues(r, 100, hints.Load()-before)
		assert.Equal(r, []int{100}, own(r, w))
		assert.Nil(r, (*osc.Proc[int, int, int])(nil).Prefetch(nil))
		r.must(w.Close(r.ctx))
	})
}

var whoCalls = osc.NewProc("who calls", func(_ []int, from int, _ struct{}) int { return from })

func TestFromIsARankOfTheWindow(t *testing.T) {
	each(t, andResident(nil), 3, func(r member) {
		reversed, err := r.world.Split(r.ctx, 0, -r.me)
		r.must(err)
		w, err := osc.Allocate[int](r.ctx, reversed, 0, osc.Resident())
		r.must(err)
		got := make([]int, 100_000)
		r.must(whoCalls.Call(r.ctx, w, make([]struct{}, len(got)), got, 1))
		assert.Equal(r, []int{2 - r.me}, slices.Compact(got))
		r.must(w.Close(r.ctx))
	})
}

type page [2048]int

var (
	tick    = osc.NewProc("tick", func(part []int, _ int, _ struct{}) (_ struct{}) { part[0]++; return })
	reverse = osc.NewProc("reverse", func(_ []int, _ int, p page) page { slices.Reverse(p[:]); return p })
	square  = osc.NewProc("square", func(_ []int, _ int, v int32) int { return int(v) * int(v) })
)

func TestTheSmallestAndLargestValues(t *testing.T) {
	const ticks = 200_000
	each(t, residentSetups(), 2, func(r member) {
		w, nothing := open[int](r, 1), make([]struct{}, ticks)
		r.must(errors.Join(tick.Send(r.ctx, w, nothing, r.next()), tick.Call(r.ctx, w, nothing, nothing, r.next())))
		r.must(errors.Join(tick.Send(r.ctx, w, nil, 0), tick.Call(r.ctx, w, nil, nil, 0), tick.Icall(w, nil, nil, 0).Wait(r.ctx)))
		r.must(errors.Join(tick.Send(r.ctx, w, nothing, mpi.NoRank), tick.Icall(w, nothing, nothing, mpi.NoRank).Wait(r.ctx)))
		pages := make([]page, 50)
		for i := range pages {
			pages[i][0] = i
		}
		r.must(errors.Join(reverse.Send(r.ctx, w, pages, r.next()), reverse.Call(r.ctx, w, pages, pages, r.next())))
		for i := range pages {
			require.True(r, pages[i] == page{2047: i}, i)
		}
		// These results overwrite arguments that have not been sent when the first come back.
		results := make([]int, ticks)
		args := raw.Slice[int32](raw.Bytes(results))[:ticks]
		for i := range args {
			args[i] = 3
		}
		r.must(square.Icall(w, args, results, r.next()).Wait(r.ctx))
		assert.Equal(r, []int{9}, slices.Compact(results))
		r.must(w.Fence(r.ctx))
		assert.Equal(r, []int{2 * ticks}, own(r, w))
		r.must(w.Close(r.ctx))
	})
}

func TestAPanicIsAnErrorForTheCaller(t *testing.T) {
	const n, bad = 30_000, 20_001
	each(t, residentSetups(), 2, func(r member) {
		w := open[int](r, 1)
		args, got := slices.Repeat([]addition{{0, 1}}, n), slices.Repeat([]int{-1}, n)
		args[bad].Offset, args[bad+2].Offset = 5, 6
		check := func(err error, wanted string) {
			assert.ErrorIs(r, err, osc.ErrPanicked)
			assert.ErrorContains(r, err, `procedure "add" panicked`+wanted+": runtime error: index out of range [5] with length 1")
			assert.ErrorContains(r, err, "proc_test.go:")
		}
		check(add.Call(r.ctx, w, args, got, r.next()), " on argument 20001")
		assert.Equal(r, []int{bad, 0, bad + 1, 0, bad + 2}, got[bad-1:][:5])
		request := add.Icall(w, args, got, r.next())
		r.must(w.Flush(r.ctx, r.next()))
		check(request.Wait(r.ctx), " on argument 20001")
		for _, flush := range []func() error{func() error { return w.Flush(r.ctx, r.next()) }, func() error { return w.Fence(r.ctx) }} {
			r.must(add.Send(r.ctx, w, args, r.next()))
			check(flush(), "")
			r.must(flush())
		}
		assert.Equal(r, []int{4 * (n - 2)}, own(r, w))
		r.must(w.Close(r.ctx))
	})
}

func nop[A, R any]([]int, int, A) (_ R) { return }

var (
	firstTwin, secondTwin = osc.NewProc("twin", nop[int, int]), osc.NewProc("twin", nop[int, int])
	unnamed               = osc.NewProc("", nop[int, int])
	noFunction            = osc.NewProc[int, int, int]("no function", nil)
	takesText             = osc.NewProc("takes text", nop[string, int])
	givesSlice            = osc.NewProc("gives a slice", nop[int, struct{ V []int }])
	tooLarge              = osc.NewProc("too large", nop[[2049]int, int])
)

func TestMisusedProcedures(t *testing.T) {
	each(t, inTheRanks(), 1, func(r member) {
		w, one := open[int](r, 1), []int{0}
		for want, p := range map[string]*osc.Proc[int, int, int]{
			`"twin": the program declares it twice`: firstTwin,
			"declares it twice":                     secondTwin,
			"a name has 1 to 128 bytes":             unnamed,
			"nil function":                          noFunction,
			"nil procedure":                         nil,
			"rank 0: nil procedure":                 {},
			`"late": it was declared after Init`:    osc.NewProc("late", nop[int, int]),
		} {
			for _, err := range []error{p.Send(r.ctx, w, one, 0), p.Call(r.ctx, w, one, one, 0), p.Icall(w, one, one, 0).Wait(r.ctx)} {
				assert.ErrorContains(r, err, want)
			}
		}
		assert.ErrorContains(r, takesText.Send(r.ctx, w, []string{""}, 0), `"takes text": argument type string holds pointers`)
		assert.ErrorContains(r, givesSlice.Send(r.ctx, w, one, 0), "result type struct { V []int } holds pointers")
		assert.ErrorContains(r, tooLarge.Send(r.ctx, w, nil, 0), "has 16392 bytes, and the limit is 16384")
		args := []addition{{}}
		assert.EqualError(r, add.Call(r.ctx, w, args, nil, 0), "osc: Call to rank 0: 1 arguments for 0 results")
		assert.EqualError(r, add.Icall(w, nil, one, 0).Wait(r.ctx), "osc: Icall to rank 0: 0 arguments for 1 results")
		assert.ErrorContains(r, add.Send(r.ctx, w, args, 1), "osc: Send to rank 1: no such rank")
		assert.ErrorContains(r, add.Send(r.ctx, nil, args, 0), "nil window")
		r.must(add.Send(r.ctx, w, args, 0))
		assert.Error(r, add.Send(cancelled(), w, args, 0))
		plain, err := osc.Allocate[int](r.ctx, r.world, 1)
		r.must(err)
		assert.ErrorContains(r, add.Send(r.ctx, plain, args, 0), `procedure "add" needs a resident window`)
		r.must(errors.Join(plain.Close(r.ctx), w.Close(r.ctx)))
	})
}

// The count covers the whole process, so the worker as well.
func TestProceduresDoNotAllocate(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector makes sync.Pool drop its buffers: run without -race")
	}
	each(t, andResident(nil), 2, func(r member) {
		w := open[int](r, 1)
		args, results := make([]addition, 20_000), make([]int, 20_000)
		var err error
		r.barrier()
		for name, call := range map[string]func() error{
			"Send": func() error { return add.Send(r.ctx, w, []addition{{0, 1}}, 1) }, // which must stay on the stack
			"Call": func() error { return add.Call(r.ctx, w, []addition{{0, 1}}, []int{0}, 1) },
			"many": func() error { return cmp.Or(add.Send(r.ctx, w, args, 1), add.Icall(w, args, results, 1).Wait(r.ctx)) },
		} {
			if r.me == 0 {
				for range 3 { // to connect, and to fill the pools
					r.must(call())
				}
				assert.Zero(r, testing.AllocsPerRun(100, func() { err = cmp.Or(err, call()) }), name)
			}
		}
		r.barrier()
		r.must(errors.Join(err, w.Close(r.ctx)))
	})
}

// gates lets tests hold a procedure up, which works because their worker is in their process.
var (
	gates    sync.Map
	awaitKey = osc.NewProc("await", func(_ []int, _ int, key int) (_ struct{}) {
		gate, _ := gates.Load(key)
		<-gate.(chan struct{})
		return
	})
)

func TestAHangReportNamesTheProcedure(t *testing.T) {
	eachJob(t, inTheRanks(), 2, func(*testing.T) func(member) {
		gate, named := make(chan struct{}), make(chan struct{})
		gates.Store(1, gate)
		var target sync.WaitGroup
		var other member
		target.Add(1)
		return func(r member) {
			w := open[int](r, 1)
			if r.me == 1 {
				other = r
				target.Done()
				<-named
			} else {
				target.Wait()
				r.must(awaitKey.Send(r.ctx, w, []int{1}, 1))
				flush := r.blocked(`rank 1 to run procedure "await" on its resident part`, func() error { return w.Flush(r.ctx, 1) })
				other.says(`procedure "await" has not returned after`)
				close(gate)
				close(named)
				r.must(<-flush)
			}
			r.must(w.Close(r.ctx))
		}
	})
}
