package osc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/osc"
)

func TestARecordOutlastsACancelledClose(t *testing.T) {
	each(t, placements(), 1, func(r member) {
		lent, closed, seen := make(chan struct{}), make(chan struct{}), make(chan int)
		q, err := osc.NewQueue(r.ctx, r.world, func(_ *osc.Queue[int], record []int) error {
			close(lent)
			<-closed
			seen <- record[0]
			return nil
		})
		r.must(err)
		r.must(q.Push(r.ctx, []int{7}, 0))
		<-lent
		assert.Error(r, q.Close(cancelled()))
		// The worker has let go of the queue by the time that it has registered a window.
		r.must(open[int](r, 1).Close(r.ctx))
		close(closed)
		assert.Equal(r, 7, <-seen)
	})
}

// Rank 1 could push more after its Drain, which rank 0 would never consume.
func TestCloseDoesNotPassForADrain(t *testing.T) {
	each(t, tcp()[:1], 2, func(r member) {
		q, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[int], []int) error { return nil })
		r.must(err)
		if r.me == 1 {
			assert.ErrorContains(r, q.Drain(r.ctx), "which collective comes next")
		}
		assert.ErrorContains(r, q.Close(r.ctx), "which collective comes next")
	})
}
