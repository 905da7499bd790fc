package pml_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
)

// The sender puts straight into the buffer, and lives on after the receiver has given it up.
func TestAFailedReceiveHasItsBufferBack(t *testing.T) {
	const size = 64 << 20
	sent := make(chan struct{})
	mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 1 {
			defer close(sent)
			_ = mpi.Send(ctx, world, bytes.Repeat([]byte{1}, size), 0, 0) // it may have finished in time
			return nil
		}
		buf := make([]byte, size)
		request := mpi.Irecv(world, buf, 1, 0)
		for peek(buf) == 0 && ctx.Err() == nil {
			runtime.Gosched()
		}
		rank := (*rank.Comm)(world).Owner()
		rank.Engine.Lock()
		rank.Process.Fail(1, errors.New("its link is silent"))
		rank.Engine.Unlock()
		_, err := request.Wait(ctx)
		assert.NotErrorIs(t, err, mpi.ErrMemoryInUse)
		for at := size - 1; at > 0; at -= 1 << 20 {
			buf[at] = 2
		}
		<-sent
		assert.Equal(t, size>>20, bytes.Count(buf, []byte{2}))
		return nil
	}, mpitest.Transports("self", "sm"), mpitest.Setting(settings.Rendezvous, "put"))
}

// The sender lives on after it has given the receiver up, and so would never answer a request for the data.
func TestAGetFromARevokedBufferFailsTheReceive(t *testing.T) {
	gaveUp, received := make(chan struct{}), make(chan struct{})
	mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		buf := make([]byte, 1<<20)
		if world.Rank() == 1 {
			defer close(received)
			<-gaveUp
			_, err := mpi.Recv(ctx, world, buf, 0, 0)
			assert.ErrorIs(t, err, btl.ErrKeyRevoked)
			return nil
		}
		request := mpi.Isend(world, buf, 1, 0)
		rank := (*rank.Comm)(world).Owner()
		rank.Engine.Lock()
		rank.Process.Fail(1, errors.New("its link is silent"))
		rank.Engine.Unlock()
		_, err := request.Wait(ctx)
		assert.Error(t, err)
		close(gaveUp)
		<-received
		return nil
	}, mpitest.Transports("self", "sm"), mpitest.Setting(settings.Rendezvous, "get"))
}

//go:norace
func peek(b []byte) byte { return b[0] }
