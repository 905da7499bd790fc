package worker

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// silent is the memory of a client that is given up during a get, whose data may still come.
type silent struct {
	Access
	dst []byte
}

func (s *silent) Get(dst []byte, _ int, done btl.Completion) {
	s.dst = dst
	done.Complete(btl.ErrMemoryInUse)
}

func TestThePieceThatALateGetMayFillIsNotReused(t *testing.T) {
	process, err := bml.Open(bml.Config{Ranks: 1})
	require.NoError(t, err)
	messages, err := pml.New(process)
	require.NoError(t, err)
	process.Start(nil)
	defer process.Close()
	process.Engine.Lock()
	defer process.Engine.Unlock()
	_, err = process.Introduce(process.Address())
	require.NoError(t, err)

	const size = 5000
	w, client, ended := &Worker{Resources: Resources{Process: process, Messages: messages, Budget: NewBudget(0)}}, new(silent), new(progress.Counter)
	ended.Add(1)
	messages.Context(1).Receive(0, pml.Pattern{}, nil)
	w.Send(&Transfer{Span: Span{Memory: &Memory{Access: client}, Len: size}, Context: 1, Size: size, Done: ended.Complete})
	require.NoError(t, process.Engine.Await(context.Background(), ended, progress.Label("the transfer")))
	require.ErrorIs(t, ended.TakeErr(), btl.ErrMemoryInUse)
	assert.NotSame(t, &client.dst[0], &pool.NewBuffer(size).Bytes[0])
	assert.Zero(t, w.Budget.used.Load())
}
