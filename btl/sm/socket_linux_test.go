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

func TestOnlyTheFirstGenuineHelloBringsASegment(t *testing.T) {
	woken := make(chan struct{}, 16)
	opened, err := open(btl.Config{Secret: [32]byte{1}, Wake: func() { woken <- struct{}{} }})
	require.NoError(t, err)
	m := opened.(*module)
	defer m.Close()
	segment, err := shm.Create("messages", commonSize+areaSize)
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
	genuine := m.hello(1, 0, m.address)
	offer(genuine)
	<-woken
	otherJob := &module{cfg: btl.Config{Secret: [32]byte{2}}}
	for name, hello := range map[string][]byte{
		"replayed":             genuine,
		"of another job":       otherJob.hello(2, 0, m.address),
		"for another listener": m.hello(2, 0, address{}),
		"cut short":            m.hello(2, 0, m.address)[:helloSize-1],
	} {
		_, err := offer(hello).Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF, name)
	}
	require.Equal(t, 1, m.Poll(), "one segment, and nobody lost")
	require.Len(t, m.peers, 1)
}

func TestASegmentThatCannotBeMappedFailsBothSides(t *testing.T) {
	h := newHost(t, 2)
	// The segment then ends before the area of the seat that the hello names.
	p, err := h.nodes[0].meet(1)
	require.NoError(t, err)
	p.seat = 5
	(&offer{m: h.nodes[0].module, peer: p, to: h.nodes[1].address}).start()
	h.await(1, func() bool { return h.nodes[1].lost[0] != nil })
	require.ErrorContains(t, h.nodes[1].lost[0], "not a sealed segment")
	h.await(0, func() bool { return h.nodes[0].lost[1] != nil })
	require.ErrorIs(t, h.nodes[0].lost[1], errRefused)
	require.False(t, p.gone, "a peer that lives may have this module's blocks in its queue")
}
