package osc_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/osc"
)

// Rank 0 hears of the holder's death before its worker does, and before the holder's last scatter has arrived there.
func TestADeadHoldersScatterDoesNotLandUnderTheNextHolder(t *testing.T) {
	eachJob(t, setupsOf(testjob.Placements()[1:3]...), 2, func(*testing.T) func(member) {
		locked, scattered, checked := make(chan struct{}), make(chan struct{}), make(chan struct{})
		return func(r member) {
			w := open[int](r, 1)
			if r.me == 1 {
				r.must(w.Lock(r.ctx, 0, osc.Exclusive))
				r.tell(0)
				<-locked
				assert.Error(r, errors.Join(w.Scatter(r.ctx, []int{1}, 0, []int{0}, mpi.Replace), w.Flush(r.ctx, 0)))
				close(scattered)
				<-checked
				return
			}
			defer close(checked)
			r.hear(1)
			r.owner().RankFailed(1, errors.New("killed"))
			r.must(w.Lock(r.ctx, 0, osc.Exclusive))
			close(locked)
			<-scattered
			assert.Zero(r, w.Local()[0])
		}
	})
}
