package osc_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// A cost is what a step takes for each rank, that rank's share of the worker included.
type cost struct{ allocations, keptBytes int }

// costOf measures the first time that n ranks take a step, and keeps the step's result meanwhile.
func costOf(t *testing.T, n int, step func(member) any) (c cost) {
	mpitest.Run(t, n, func(ctx context.Context, world *mpi.Comm) error {
		r := member{T: t, ctx: ctx, world: world, me: world.Rank(), n: n}
		heap := func() (stats runtime.MemStats) {
			r.barrier()
			defer r.barrier()
			if r.me == 0 {
				runtime.GC()
				r.until(cleanupsHaveRun)
				runtime.GC()
				runtime.ReadMemStats(&stats)
			}
			return stats
		}
		before, result, after := heap(), step(r), heap()
		if r.me == 0 {
			c = cost{int(after.Mallocs-before.Mallocs) / n, (int(after.HeapAlloc) - int(before.HeapAlloc)) / n}
		}
		runtime.KeepAlive(result)
		return nil
	}, mpitest.Transports("self", "sm"), mpitest.DPU(settings.DPULocal))
	return c
}

func TestARankPaysAFewWordsForAMemberThatItDoesNotAddress(t *testing.T) {
	for name, step := range map[string]func(member) any{
		"window": func(r member) any {
			w := open[int](r, 1)
			total := 0
			for rank := range r.n {
				total += w.Len(rank)
			}
			assert.Equal(r, r.n, total)
			r.must(w.Append(r.ctx, []int{r.me}, r.next()))
			r.must(w.Fence(r.ctx))
			assert.Equal(r, []int{r.previous()}, w.Appended())
			return w
		},
		"queue": func(r member) any {
			q, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[int], []int) error { return nil }, osc.QueueSize(4096))
			r.must(err)
			r.must(q.Push(r.ctx, []int{1}, r.next()))
			r.must(q.Drain(r.ctx))
			return q
		},
		"worker": func(r member) any {
			w, err := r.world.Worker(r.ctx)
			r.must(err)
			return w
		},
	} {
		t.Run(name, func(t *testing.T) {
			const few, many = 32, 128
			small, large := costOf(t, few, step), costOf(t, many, step)
			t.Logf("%+v at %d ranks, %+v at %d", small, few, large, many)
			assert.Less(t, large.allocations-small.allocations, (many-few)*2, "waits allocate too, so the count varies")
			assert.Less(t, large.keptBytes-small.keptBytes, (many-few)*64)
		})
	}
}
