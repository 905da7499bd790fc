//go:build ucx && cgo && linux

package ucx_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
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

// Rank 1 puts the pieces of a large append straight into the window, and lives on after rank 0 has given it up.
func TestCloseSaysThatALostRankMayStillAppend(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		ready, begun, closed := make(chan *rank.Rank, 1), make(chan struct{}), make(chan struct{})
		mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
			owner := (*rank.Comm)(world).Owner()
			buf := make([]byte, sliceSize)
			w, err := osc.Create(ctx, world, buf)
			if err != nil {
				return err
			}
			if world.Rank() == 1 {
				ready <- owner
				<-begun
				assert.Error(t, errors.Join(w.Append(ctx, bytes.Repeat([]byte{1}, sliceSize), 0), w.Close(ctx)))
				<-closed
				return nil
			}
			defer close(closed)
			sender := <-ready
			owner.Engine.Lock()
			for close(begun); peek(buf) == 0 && ctx.Err() == nil; runtime.Gosched() {
				owner.Engine.Poll()
			}
			// Both give up at once, or mpitest would end the job over a broken link.
			sender.Engine.Lock()
			owner.Process.Fail(1, errors.New("its link is silent"))
			sender.Process.Fail(0, errors.New("its link is silent"))
			sender.Engine.Unlock()
			owner.Engine.Unlock()
			assert.ErrorIs(t, w.Close(ctx), mpi.ErrMemoryInUse)
			return nil
		}, mpitest.Transports("self", "ucx"), mpitest.DPU("off"), mpitest.Setting(settings.Rendezvous, "put"))
	})
}

//go:norace
func peek(b []byte) byte { return b[0] }
