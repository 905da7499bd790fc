package shm

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestAHandleMapsTheSameMemoryUntilItsFileCloses(t *testing.T) {
	s, err := Create("test", 5000)
	require.NoError(t, err)
	handle := Export(s.File)
	defer Unexport(handle)
	view, err := Import(handle, 5000)
	require.NoError(t, err)
	defer Unmap(view)
	s.Bytes[4999] = 7
	assert.EqualValues(t, 7, view[4999])

	_, err = Import(handle, 1<<20)
	require.Error(t, err, "a mapping beyond the end would fault")

	s.CloseFile()
	// This is likely to take over the descriptor's number.
	other, err := Create("test", 5000)
	require.NoError(t, err)
	defer other.CloseFile()
	_, err = Import(handle, 5000)
	require.Error(t, err)

	Retire(s.Bytes)
	assert.Zero(t, s.Bytes[4999])
	s.Bytes[4999] = 8
	assert.EqualValues(t, 7, view[4999], "a retired mapping is private")
}

func TestAnImportedSegmentCanBePassedOnAfterItsOwnerHasLetGo(t *testing.T) {
	for _, export := range []func(*os.File) []byte{Export, ExportInProcess} {
		first, err := Create("test", 1)
		require.NoError(t, err)
		first.Bytes[0] = 7
		handle := export(first.File)
		second, err := ImportSegment(t.Context(), handle, 1)
		require.NoError(t, err)
		Unexport(handle)
		first.CloseFile()

		handle = export(second.File)
		third, err := Import(handle, 1)
		require.NoError(t, err)
		assert.EqualValues(t, 7, third[0])
		Unexport(handle)
		second.CloseFile()
	}
}

func TestAWithdrawnHandleMapsNothingAndTheLastClosesTheSocket(t *testing.T) {
	defer goleak.VerifyNone(t)
	s, err := Create("test", 1)
	require.NoError(t, err)
	defer s.CloseFile()
	first, second := Export(s.File), Export(s.File)
	Unexport(first)
	_, err = Import(first, 1)
	require.ErrorIs(t, err, io.EOF)
	view, err := Import(second, 1)
	require.NoError(t, err)
	Unmap(view)
	Unexport(second)
	_, err = Import(second, 1)
	require.ErrorIs(t, err, unix.ECONNREFUSED)
}

func TestAHandleForThisProcessNeedsNoGoroutine(t *testing.T) {
	s, err := Create("test", 1)
	require.NoError(t, err)
	defer s.CloseFile()
	handle := ExportInProcess(s.File)
	goleak.VerifyNone(t)
	view, err := Import(handle, 1)
	require.NoError(t, err)
	defer Unmap(view)
	s.Bytes[0] = 7
	assert.EqualValues(t, 7, view[0])
	Unexport(handle)
	_, err = Import(handle, 1)
	assert.Error(t, err)
}

func TestAnOwnerThatDoesNotAnswerIsGivenUp(t *testing.T) {
	handle := make([]byte, HandleSize)
	rand.Read(handle)
	silent, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socketName(handle[:nameSize])})
	require.NoError(t, err)
	defer silent.Close()
	_, err = Import(handle, 1)
	assert.ErrorIs(t, err, net.ErrClosed)
}

func TestAFileThatCouldShrinkIsNotMapped(t *testing.T) {
	f, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	defer f.Close()
	require.NoError(t, f.Truncate(4096))
	_, err = Map(f, 4096)
	assert.ErrorContains(t, err, "not a sealed segment")
}

func TestMoreThanTheMachineHasIsAnError(t *testing.T) {
	_, err := Create("test", 1<<46)
	assert.ErrorIs(t, err, unix.ENOMEM)
}
