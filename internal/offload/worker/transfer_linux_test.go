package worker

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

func TestALatePutReachesNeitherUnmappedMemoryNorTheClient(t *testing.T) {
	process, err := bml.Open(bml.Config{Ranks: 1})
	require.NoError(t, err)
	process.Start(nil)
	defer process.Close()
	segment, err := shm.Create("window", 4096)
	require.NoError(t, err)
	defer segment.CloseFile()
	defer shm.Unmap(segment.Bytes)
	mapped, err := shm.Map(segment.File, 4096)
	require.NoError(t, err)

	memory := &Memory{Mapped: mapped}
	transfer := &Transfer{Span: Span{Memory: memory}, w: &Worker{Resources: Resources{Process: process}}}
	process.Engine.Lock()
	transfer.then(piece{bytes: mapped}, func() {})(btl.ErrMemoryInUse)
	process.Engine.Unlock()
	assert.NoError(t, memory.Close())

	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	assert.NotPanics(t, func() { mapped[0] = 1 })
	assert.Zero(t, segment.Bytes[0])
}
