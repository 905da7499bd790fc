//go:build ucx && cgo && linux

package ucx_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/osc"
)

// UCX cannot withdraw a flush. But that has no buffer, so its caller need not wait for a target that is stopped.
func TestACancelledFlushDoesNotWaitForItsTarget(t *testing.T) {
	eachLoan(t, func(t *testing.T) func(context.Context, *mpi.Comm, *osc.Window[byte]) {
		stopped, returned := make(chan struct{}), make(chan struct{})
		return func(ctx context.Context, world *mpi.Comm, w *osc.Window[byte]) {
			assert.NoError(t, world.Barrier(ctx))
			if world.Rank() == 0 {
				owner := (*rank.Comm)(world).Owner()
				owner.Engine.Lock()
				close(stopped)
				<-returned
				owner.Engine.Unlock()
			} else {
				<-stopped
				put := w.Iput([]byte{7}, 0, 0)
				assert.ErrorIs(t, w.Flush(cancelled(), 0), context.Canceled)
				close(returned)
				assert.NoError(t, put.Wait(ctx))
			}
			assert.NoError(t, w.Close(ctx))
			assert.Equal(t, byte(7-7*world.Rank()), w.Local()[0])
		}
	})
}
