package osc_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// Short scatters wait in a pack, and long ones mostly do not.
func TestShortAndLongScattersKeepTheirOrder(t *testing.T) {
	each(t, placements(), 2, func(r member) {
		const size = 4000
		w, want, random := open[int](r, size), make([]int, size), rand.New(rand.NewPCG(1, 1))
		for _, n := range []int{3, 9000, 255, 256, 1, 513, 7} {
			src, offs := make([]int, n), make([]int, n)
			for i := range src {
				src[i], offs[i] = random.Int(), random.IntN(size)
				want[offs[i]] = src[i]
			}
			r.must(w.Scatter(r.ctx, src, r.next(), offs, mpi.Replace))
		}
		for bad := range 9 {
			offs := make([]int, 9)
			offs[bad] = size
			assert.ErrorIs(r, w.Scatter(r.ctx, offs, r.next(), offs, mpi.Replace), osc.ErrRange)
		}
		r.must(w.Fence(r.ctx))
		assert.Equal(r, want, w.Local())
	})
}

func TestAScatterReadsItsArgumentsBeforeItChangesThem(t *testing.T) {
	each(t, everySetup(), 1, func(r member) {
		w := open[int](r, 2)
		copy(w.Local(), []int{1, 0})
		r.must(w.Scatter(r.ctx, w.Local(), 0, []int{1, 0}, mpi.Replace))
		r.must(w.Fence(r.ctx))
		assert.Equal(r, []int{0, 1}, w.Local())
		copy(w.Local(), []int{1, 0})
		r.must(w.Scatter(r.ctx, []int{1 << 40, 1}, 0, w.Local(), mpi.Sum))
		r.must(w.Fence(r.ctx))
		assert.Equal(r, []int{2, 1 << 40}, w.Local())
		r.must(w.Close(r.ctx))
	})
}
