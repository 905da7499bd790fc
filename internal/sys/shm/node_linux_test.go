package shm

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAskingForNodesTouchesNoPage(t *testing.T) {
	b, err := unix.Mmap(-1, 0, 8*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_SHARED)
	require.NoError(t, err)
	defer Unmap(b)
	b[0] = 1
	NodesOf(b)
	nodes := NodesOf(b)
	assert.Negative(t, nodes[1])
	assert.Negative(t, nodes[2])
	if _, _, errno := unix.Syscall6(unix.SYS_MOVE_PAGES, 0, 0, 0, 0, 0, 0); errno == 0 {
		assert.DirExists(t, fmt.Sprint("/sys/devices/system/node/node", nodes[0]))
	} else {
		assert.Negative(t, nodes[0], "the kernel refuses with %v", errno)
	}
}
