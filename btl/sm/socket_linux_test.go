package sm

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

func TestOnlyTheFirstGenuineHelloBringsARing(t *testing.T) {
	woken := make(chan struct{}, 16)
	opened, err := open(btl.Config{Secret: [32]byte{1}, Wake: func() { woken <- struct{}{} }})
	require.NoError(t, err)
	m := opened.(*module)
	defer m.Close()
	segment, err := shm.Create("ring", segmentSize)
	require.NoError(t, err)
	defer segment.CloseFile()
	defer shm.Unmap(segment.Bytes)
	offer := func(hello []byte) net.Conn {
		conn, err := net.DialUnix("unix", nil, m.address.socket())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		_, _, err = conn.WriteMsgUnix(hello, unix.UnixRights(int(segment.File.Fd())), nil)
		require.NoError(t, err)
		return conn
	}
	genuine := m.hello(1, m.address)
	offer(genuine)
	<-woken
	otherJob := &module{cfg: btl.Config{Secret: [32]byte{2}}}
	for name, hello := range map[string][]byte{
		"replayed":             genuine,
		"of another job":       otherJob.hello(2, m.address),
		"for another listener": m.hello(2, address{}),
		"cut short":            m.hello(2, m.address)[:helloSize-1],
	} {
		_, err := offer(hello).Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF, name)
	}
	require.Equal(t, 1, m.Poll(), "one ring, and nobody lost")
	require.Len(t, m.in, 1)
}
