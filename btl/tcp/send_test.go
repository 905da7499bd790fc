package tcp

import (
	"io"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

func TestNothingIsWrittenAfterAnErrorThatPasses(t *testing.T) {
	far, fd, err := sock.Pair()
	require.NoError(t, err)
	defer far.Close()
	m := &module{cfg: btl.Config{Wake: func() {}}}
	c := &conn{m: m, fd: fd}
	c.fail(syscall.ENOBUFS, true)
	copy(c.Reserve(4), "late")
	c.Commit(1)
	m.Push()
	require.NoError(t, fd.Close())
	written, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.Empty(t, written)
}
