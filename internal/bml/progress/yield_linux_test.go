package progress

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestMovingKeepsTheCPUSet(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &before))
	leaveCore()
	var spread unix.CPUSet
	for index := range before.Count() {
		spread.Set(nthCore(before.Count() + index))
		moveTo(nthCore(index))
	}
	assert.Equal(t, before, spread, "as many seats as cores use them all")
	require.NoError(t, unix.SchedGetaffinity(0, &after))
	assert.Equal(t, before, after)
}
