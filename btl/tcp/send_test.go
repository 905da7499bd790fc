package tcp

import (
	"io"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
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

func TestPaddingAlignsTheDataAndIsSkipped(t *testing.T) {
	data := make([]byte, 2*alignment)
	for offset := range alignment {
		c := &conn{m: &module{}}
		c.Reserve(offset / 2)
		c.Commit(1)
		c.pad(frameHeader, data[offset:])
		c.Reserve(0)
		c.Commit(1)
		assert.EqualValues(t, raw.Address(data[offset:])%alignment, len(c.out)%alignment)

		r := newReceiver(t, 1)
		for i := range c.out {
			require.NoError(t, r.feed(0, c.out[i:i+1]))
		}
		assert.Len(t, r.got[0], 2)
		assert.Zero(t, r.conns[0].headSize)
	}
}
