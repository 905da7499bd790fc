package osc_test

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestOnlyAutoLetsOriginsDoTheWork(t *testing.T) {
	var setups []setup
	for _, s := range everySetup() {
		setups = append(setups, setup{s.With("counted", mpitest.Setting(settings.Stats, "1")), s.maker})
	}
	each(t, setups, 2, func(r member) {
		w := open[int](r, 1<<16)
		for to := range r.n {
			r.must(errors.Join(w.Scatter(r.ctx, []int{1}, to, []int{1<<16 - 1}, mpi.Sum), w.Append(r.ctx, []int{7}, to)))
			r.must(w.Flush(r.ctx, to))
			r.barrier()
		}
		// Two origins may meet at a tail, after which one goes through the worker. So only one of them appends here.
		var scatters, appends int64
		before := r.issued("append", client.ByOrigin)
		if r.me == 0 {
			for to := range r.n {
				r.must(errors.Join(w.Append(r.ctx, []int{7}, to), w.Append(r.ctx, slices.Repeat([]int{7}, 1<<15), to)))
			}
		}
		r.must(w.Fence(r.ctx))
		if strings.Contains(r.Name(), "dpu=auto") {
			scatters = 1
			if !r.create {
				scatters += int64(strings.Count(r.Name(), "/sm,"))
				appends = 2 * scatters * int64(1-r.me)
			}
		}
		assert.Equal(r, scatters, r.issued("scatter", client.ByOrigin))
		assert.Equal(r, 2-scatters, r.issued("scatter", ""))
		assert.Equal(r, appends, r.issued("append", client.ByOrigin)-before)
		assert.Equal(r, slices.Repeat([]int{7}, 3+1<<15), w.Appended())
		assert.Equal(r, 2, w.Local()[1<<16-1])
		r.must(w.Close(r.ctx))
	})
}

func TestAnOriginThatMapsThePartNeedsNobodyElse(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the transport sm")
	}
	auto := slices.DeleteFunc(placements(), func(s setup) bool { return s.Name != "sm,dpu=auto" })
	assert.Len(t, auto, 1)
	eachJob(t, auto, 2, func(*testing.T) func(member) {
		pause := newPause()
		return func(r member) {
			w := open[int](r, 2)
			if r.me == 1 {
				pause.undergo(r)
				assert.Equal(r, []int{5}, w.Appended())
				assert.Equal(r, 6, w.Local()[1])
			} else {
				pause.begin(r)
				r.must(errors.Join(w.Append(r.ctx, []int{5}, 1), w.Scatter(r.ctx, []int{6}, 1, []int{1}, mpi.Sum), w.Flush(r.ctx, 1)))
				pause.end()
			}
			r.must(w.Close(r.ctx))
		}
	})
}
