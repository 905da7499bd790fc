//go:build ucx && cgo && linux

package ucx_test

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

const sliceSize = 8 << 20

// eachLoan runs two ranks, of which rank 1 has put once into rank 0's slice.
func eachLoan(t *testing.T, prepare func(*testing.T) func(ctx context.Context, world *mpi.Comm, w *osc.Window[byte])) {
	eachTLS(t, func(t *testing.T) {
		body := prepare(t)
		mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
			w, err := osc.Create(ctx, world, make([]byte, sliceSize))
			if err == nil && world.Rank() == 1 {
				err = w.Put(ctx, []byte{1}, 0, 0)
			}
			err = errors.Join(err, w.Fence(ctx))
			if err == nil {
				body(ctx, world, w)
			}
			return err
		}, mpitest.Transports("self", "ucx"))
	})
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestNoPutLandsAfterAFailedClose(t *testing.T) {
	eachLoan(t, func(t *testing.T) func(context.Context, *mpi.Comm, *osc.Window[byte]) {
		begun, ended := make(chan struct{}), make(chan struct{})
		var closed atomic.Bool
		return func(ctx context.Context, world *mpi.Comm, w *osc.Window[byte]) {
			if world.Rank() == 1 {
				defer close(ended)
				src := bytes.Repeat([]byte{1}, sliceSize)
				request := w.Iput(src, 0, 0)
				close(begun)
				for err := request.Wait(ctx); err == nil && !closed.Load(); {
					err = w.Put(ctx, src, 0, 0)
				}
				assert.Error(t, w.Close(ctx))
				return
			}
			<-begun
			err := w.Close(cancelled())
			for at := sliceSize - 1; at > 0; at -= 4096 {
				w.Local()[at] = 2
			}
			closed.Store(true)
			<-ended
			assert.NotErrorIs(t, err, mpi.ErrMemoryInUse)
			assert.Equal(t, sliceSize/4096, bytes.Count(w.Local(), []byte{2}))
		}
	})
}

func TestCloseSaysThatAStoppedRankHasTheSlice(t *testing.T) {
	eachLoan(t, func(t *testing.T) func(context.Context, *mpi.Comm, *osc.Window[byte]) {
		stopped, closed := make(chan struct{}), make(chan struct{})
		return func(ctx context.Context, world *mpi.Comm, w *osc.Window[byte]) {
			if world.Rank() == 0 {
				defer close(closed)
				<-stopped
				err := w.Close(cancelled())
				assert.ErrorIs(t, err, context.Canceled)
				assert.ErrorIs(t, err, mpi.ErrMemoryInUse)
				return
			}
			rank := (*rank.Comm)(world).Owner()
			rank.Engine.Lock()
			close(stopped)
			<-closed
			rank.Engine.Unlock()
			assert.Error(t, w.Close(ctx))
		}
	})
}

// The rank closes while one of its goroutines waits for a get, which UCX cannot withdraw.
func TestNoGetFillsItsBufferAfterTheRankHasClosed(t *testing.T) {
	eachLoan(t, func(t *testing.T) func(context.Context, *mpi.Comm, *osc.Window[byte]) {
		return func(ctx context.Context, world *mpi.Comm, w *osc.Window[byte]) {
			if world.Rank() == 0 {
				return
			}
			dst, begun, returned := make([]byte, sliceSize), make(chan struct{}), make(chan struct{})
			go func() {
				defer close(returned)
				for close(begun); w.Get(ctx, dst, 0, 0) == nil; {
					continue
				}
				for at := sliceSize - 1; at > 0; at -= 4096 {
					dst[at] = 2
				}
			}()
			<-begun
			assert.NoError(t, world.Close(ctx))
			<-returned
			assert.Equal(t, sliceSize/4096, bytes.Count(dst, []byte{2}))
		}
	})
}
