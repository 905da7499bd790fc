package shm

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAHandleMapsTheSameMemoryUntilItsFileCloses(t *testing.T) {
	s, err := Create("test", 5000)
	require.NoError(t, err)
	handle := AppendHandle(nil, s.File)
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

func TestAFileThatCouldShrinkIsNotMapped(t *testing.T) {
	f, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	defer f.Close()
	require.NoError(t, f.Truncate(4096))
	_, err = Import(AppendHandle(nil, f), 4096)
	assert.ErrorContains(t, err, "not a sealed segment")
}

func TestMoreThanTheMachineHasIsAnError(t *testing.T) {
	_, err := Create("test", 1<<46)
	assert.ErrorIs(t, err, unix.ENOMEM)
}
