package osc_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

// Rank 0 gives its Close up only after it has done its part of the last fence, so that fence could succeed on rank 1.
func TestCloseFailsIfAPutFoundTheWindowGone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only a single copy fails without a message from its target")
	}
	eachJob(t, setupsOf(testjob.Transports()[1])[1:], 2, func(*testing.T) func(member) {
		stalled, closed := make(chan struct{}), make(chan struct{})
		return func(r member) {
			w := open[int](r, 1)
			r.must(w.Fence(r.ctx))
			if r.me == 0 {
				<-stalled
				ctx, cancel := context.WithCancel(r.ctx)
				closing := r.blocked("of window #", func() error { return w.Close(ctx) })
				cancel()
				assert.ErrorIs(r, <-closing, context.Canceled)
				close(closed)
				return
			}
			resume := r.stall()
			close(stalled)
			<-closed
			resume()
			_ = w.Put(r.ctx, []int{1}, 0, 0) // the loss may show only at the flush
			assert.Error(r, w.Flush(r.ctx, 0))
			assert.Error(r, w.Close(r.ctx))
		}
	})
}
