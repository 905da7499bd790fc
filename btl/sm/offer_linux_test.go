package sm

import (
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
)

// A couple is a sender and a receiver.
type couple struct {
	t                *testing.T
	sender, receiver *module
	received         int
}

func newCouple(t *testing.T) *couple {
	c := &couple{t: t}
	var router btl.Router
	router.Handle(1, func(btl.PeerID, []byte) error {
		c.received++
		return nil
	})
	for id, m := range []**module{&c.sender, &c.receiver} {
		opened, err := open(btl.Config{
			Self: btl.PeerID(id), Router: &router, Wake: func() {},
			Fail: func(peer btl.PeerID, cause error) { t.Fatalf("peer %d lost: %v", peer, cause) },
		})
		require.NoError(t, err)
		t.Cleanup(func() { opened.Close() })
		*m = opened.(*module)
	}
	return c
}

func (c *couple) send(to address) {
	ep, err := c.sender.Connect(btl.Peer{ID: 1, Address: to.bytes()})
	require.NoError(c.t, err)
	ep.Reserve(1)
	ep.Commit(1)
	c.sender.Push()
}

func (c *couple) receive() {
	for deadline := time.Now().Add(30 * time.Second); c.received == 0; time.Sleep(time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "nothing arrives")
		c.sender.Poll()
		c.receiver.Poll()
	}
}

// knock connects, and stays silent.
func (c *couple) knock(at address) (net.Conn, error) {
	conn, err := net.DialUnix("unix", nil, at.socket())
	if err == nil {
		c.t.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

func TestSilentCallersAreBoundedAndKeepNoPeerOut(t *testing.T) {
	c := newCouple(t)
	oldest, err := c.knock(c.receiver.address)
	require.NoError(t, err)
	for range 256 {
		_, err := c.knock(c.receiver.address)
		require.NoError(t, err)
	}
	c.send(c.receiver.address)
	c.receive()
	require.NoError(t, oldest.SetDeadline(time.Now().Add(10*time.Second)))
	_, err = oldest.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestASegmentIsOfferedAgainAfterAFullBacklogAndAfterBeingDropped(t *testing.T) {
	c := newCouple(t)
	// A listener that accepts only when told stands in for the receiver, and passes the segment on.
	genuine, standIn := c.receiver.address, c.receiver.address
	standIn.Socket[0]++
	busy, err := net.ListenUnix("unix", standIn.socket())
	require.NoError(t, err)
	defer busy.Close()
	require.NoError(t, busy.SetDeadline(time.Now().Add(10*time.Second)))
	rc, err := busy.SyscallConn()
	require.NoError(t, err)
	require.NoError(t, rc.Control(func(fd uintptr) { require.NoError(t, unix.Listen(int(fd), 0)) }))
	_, err = c.knock(standIn)
	require.NoError(t, err)
	_, err = c.knock(standIn)
	require.ErrorIs(t, err, unix.EAGAIN)

	c.send(standIn)
	c.sender.Poll()
	accept := func() *net.UnixConn {
		conn, err := busy.AcceptUnix()
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	accept()
	dropped := accept()
	time.Sleep(600 * time.Millisecond) // longer than a lobby keeps every caller
	dropped.Close()

	hello, rights := make([]byte, helloSize), make([]byte, unix.CmsgSpace(4))
	_, _, _, _, err = accept().ReadMsgUnix(hello, rights)
	require.NoError(t, err)
	require.Equal(t, c.sender.hello(0, 0, standIn), hello)
	messages, err := unix.ParseSocketControlMessage(rights)
	require.NoError(t, err)
	fds, err := unix.ParseUnixRights(&messages[0])
	require.NoError(t, err)
	defer unix.Close(fds[0])

	onward, err := c.knock(genuine)
	require.NoError(t, err)
	_, _, err = onward.(*net.UnixConn).WriteMsgUnix(c.sender.hello(0, 0, genuine), unix.UnixRights(fds...), nil)
	require.NoError(t, err)
	c.receive()
}

func TestACallToAPeerThatHasEndedFailsOnlyAfterThatPeersOwnCall(t *testing.T) {
	const callers = 8
	// With one P, the listener does not run before the test waits, as on a rank whose CPUs are busy.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for range 10 {
		h := newHost(t, 1+callers)
		n := h.nodes[0]
		for from := 1; from <= callers; from++ {
			require.True(t, h.nodes[from].trySend(h.endpoint(from, 0), 100))
			require.NoError(t, h.nodes[from].listener.Close())
			h.endpoint(0, from)
		}
		for from := 1; from <= callers; from++ {
			_ = h.nodes[from].Close() // its listener is closed already
		}
		h.await(0, func() bool { return len(n.lost) == callers })
		require.Len(t, n.got, callers)
	}
}
