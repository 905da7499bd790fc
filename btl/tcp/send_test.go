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
	data, router, delivered := make([]byte, 2*alignment), new(btl.Router), 0
	router.Handle(1, func(btl.PeerID, []byte) error {
		delivered++
		return nil
	})
	for offset := range alignment {
		c := &conn{m: &module{}}
		c.Reserve(offset / 2)
		c.Commit(1)
		c.pad(frameHeader, data[offset:])
		c.Reserve(0)
		c.Commit(1)
		assert.EqualValues(t, raw.Address(data[offset:])%alignment, len(c.out)%alignment)

		in := input{buf: make([]byte, minInput)}
		for _, b := range c.out {
			in.buf[in.filled] = b
			in.filled++
			require.NoError(t, in.parse(router, 0))
		}
		assert.Zero(t, in.filled)
	}
	assert.Equal(t, 2*alignment, delivered)
}
