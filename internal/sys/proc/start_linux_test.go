package proc

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStartWithTheLastDescriptorBlamesTheLimit(t *testing.T) {
	const last = 199
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: last + 1, Max: limit.Max}))
	defer func() { assert.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	require.NoError(t, syscall.Dup3(2, last, syscall.O_CLOEXEC))
	f := os.NewFile(last, "last")
	defer f.Close()
	_, err := Start(Command{Path: "/bin/true", Args: []string{"true"}, Files: []*os.File{f}})
	assert.ErrorIs(t, err, syscall.EMFILE)
}
