package tcp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const patience = time.Minute

var testSecret = [32]byte([]byte("a secret of exactly thirty-two b"))

// A process is a connector, with what it reports.
type process struct {
	*connector
	t     *testing.T
	woken chan struct{}
}

func start(t *testing.T, id btl.PeerID, secret [32]byte) *process {
	p := &process{t: t, woken: make(chan struct{}, 64)}
	var err error
	p.connector, err = newConnector(btl.Config{Self: id, Secret: secret, Wake: func() { p.woken <- struct{}{} }})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.close()) })
	return p
}

// outcome waits for the one thing that the process has to report.
func (p *process) outcome() outcome {
	p.t.Helper()
	select {
	case <-p.woken:
	case <-time.After(patience):
		p.t.Fatal("no outcome")
	}
	outcomes := p.takeOutcomes()
	require.Len(p.t, outcomes, 1)
	if outcomes[0].err == nil {
		p.t.Cleanup(func() { _ = outcomes[0].discard() })
	}
	return outcomes[0]
}

func (p *process) rawDial() net.Conn {
	conn, err := net.Dial("tcp", p.address.local.String())
	require.NoError(p.t, err)
	require.NoError(p.t, conn.SetDeadline(time.Now().Add(patience)))
	p.t.Cleanup(func() { conn.Close() })
	return conn
}

// drops sends bytes to the listener, and expects it to hang up.
func (p *process) drops(data []byte) {
	p.t.Helper()
	conn := p.rawDial()
	_, err := conn.Write(data)
	require.NoError(p.t, err)
	_, err = io.ReadAll(conn)
	require.NotErrorIs(p.t, err, os.ErrDeadlineExceeded)
	require.Empty(p.t, p.takeOutcomes())
}

// elsewhere returns the address of a process on another host with the given addresses.
func elsewhere(targets ...netip.AddrPort) address {
	var a address
	for _, t := range targets {
		a.remote = append(a.remote, target{AddrPort: t})
	}
	return a
}

func TestAOneHostJobListensOnLoopbackOnly(t *testing.T) {
	p := start(t, 0, testSecret)
	require.Len(t, p.listeners, 1)
	assert.True(t, p.listeners[0].Addr().(*net.TCPAddr).IP.IsLoopback())
	assert.Empty(t, p.address.remote)
}

func TestStrangersAreDroppedAndDelayNobody(t *testing.T) {
	listener := start(t, 0, testSecret)
	for range 20 {
		listener.rawDial() // and stay silent
	}
	listener.drops([]byte("GET / HTTP/1.0\r\n\r\n"))

	foreign := start(t, 1, [32]byte{1})
	foreign.dial(0, listener.address)
	assert.ErrorContains(t, foreign.outcome().err, "another job")
	// One that ignores the listener's proof, and offers a wrong one of its own.
	listener.drops(append(foreign.greeting(0).bytes(), make([]byte, 32)...))

	member := start(t, 1, testSecret)
	member.dial(0, listener.address)
	assert.NoError(t, member.outcome().err)
	assert.Equal(t, btl.PeerID(1), listener.outcome().peer)
}

type recorder struct {
	net.Conn
	sent, received bytes.Buffer
}

func (r *recorder) Write(b []byte) (int, error) { return io.MultiWriter(&r.sent, r.Conn).Write(b) }
func (r *recorder) Read(b []byte) (int, error)  { return io.TeeReader(r.Conn, &r.received).Read(b) }

func TestARecordedHandshakeIsUselessAndHoldsNoSecret(t *testing.T) {
	first := start(t, 0, testSecret)
	wire := &recorder{Conn: first.rawDial()}
	require.NoError(t, start(t, 1, testSecret).call(wire, 0, false))
	require.NoError(t, writeWord(wire, ready, end{}))
	require.NoError(t, first.outcome().err)
	assert.NotContains(t, wire.sent.String()+wire.received.String(), string(testSecret[:8]))

	start(t, 0, testSecret).drops(wire.sent.Bytes())
}

func TestAnotherProtocolVersionIsNamed(t *testing.T) {
	p := start(t, 0, testSecret)
	future := p.greeting(1)
	future.Version++
	err := p.call(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(future.bytes()), io.Discard}, 1, false)
	assert.ErrorContains(t, err, fmt.Sprintf("protocol version %d, this program %d", version+1, version))
	p.drops(future.bytes())
}

// closedPort returns a loopback address that refuses connections, and keeps it so for the test.
func closedPort(t *testing.T, p *process) netip.AddrPort {
	t.Helper()
	return p.rawDial().LocalAddr().(*net.TCPAddr).AddrPort()
}

func TestEveryAddressIsTriedAtOnce(t *testing.T) {
	dialler, wrongRank, peer := start(t, 5, testSecret), start(t, 1, testSecret), start(t, 2, testSecret)
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer mute.Close()
	dialler.dial(2, elsewhere(mute.Addr().(*net.TCPAddr).AddrPort(), closedPort(t, wrongRank), wrongRank.address.local, peer.address.local, peer.address.local))
	assert.NoError(t, dialler.outcome().err)
	assert.Equal(t, btl.PeerID(5), peer.outcome().peer)
	assert.Empty(t, wrongRank.takeOutcomes())
}

func TestAFailureListsEachAddressAndWhy(t *testing.T) {
	dialler, wrongRank, foreign := start(t, 0, testSecret), start(t, 1, testSecret), start(t, 2, [32]byte{1})
	closed := closedPort(t, wrongRank)
	dialler.dial(2, elsewhere(closed, wrongRank.address.local, foreign.address.local))
	err := dialler.outcome().err
	assert.ErrorContains(t, err, closed.String()+": connect: connection refused")
	assert.ErrorContains(t, err, wrongRank.address.local.String()+": process 1 of this job answered, not 2")
	assert.ErrorContains(t, err, foreign.address.local.String()+": a process of another job")
}

func TestDiallingEachOtherLeavesOneConnection(t *testing.T) {
	for range 50 {
		a, b := start(t, 0, testSecret), start(t, 1, testSecret)
		a.dial(1, b.address)
		b.dial(0, a.address)
		atA, atB := a.outcome(), b.outcome()
		require.NoError(t, atA.err)
		require.NoError(t, atB.err)
		local, err := unix.Getsockname(int(atA.fd))
		require.NoError(t, err)
		remote, err := unix.Getpeername(int(atB.fd))
		require.NoError(t, err)
		require.Equal(t, local, remote, "the two sides chose different connections")
	}
}

func TestPortRange(t *testing.T) {
	taken := start(t, 0, testSecret).address.local.Port()
	_, _, err := listen(settings.Values{settings.TCPPorts: fmt.Sprint(taken)}, false, network{})
	assert.ErrorContains(t, err, fmt.Sprintf("every port in GORUN_TCP_PORTS=%d-%[1]d is in use", taken))

	first := min(taken, 65000)
	listeners, a, err := listen(settings.Values{settings.TCPPorts: fmt.Sprintf("%d-%d", first, first+500)}, false, network{})
	require.NoError(t, err)
	listeners[0].Close()
	assert.InDelta(t, first+250, a.local.Port(), 250)

	for _, bad := range []string{"0", "20-10", "1-70000", "http", "1-2-3"} {
		_, _, err := listen(settings.Values{settings.TCPPorts: bad}, false, network{})
		assert.ErrorContains(t, err, "a range of ports", bad)
	}
}

func TestChoosingInterfaces(t *testing.T) {
	n, err := chooseNetwork(settings.Values{settings.TCPInterfaces: "no-such-interface, 127.0.0.0/8"})
	require.NoError(t, err)
	assert.Equal(t, []netip.Addr{loopback4}, n.ips)
	for _, nothing := range []string{"no-such-interface", "^0.0.0.0/0,::/0"} {
		_, err = chooseNetwork(settings.Values{settings.TCPInterfaces: nothing})
		assert.ErrorContains(t, err, " 127.0.0.1", "the error lists what there is")
	}
}

func FuzzAddress(f *testing.F) {
	f.Add(address{local: netip.MustParseAddrPort("127.0.0.1:1"), remote: []target{{netip.MustParseAddrPort("[::1]:2"), end{1, 1000}}}}.bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		if a, ok := parseAddress(b); ok {
			assert.Equal(t, b, a.bytes())
			assert.LessOrEqual(t, len(a.remote), maxAddresses)
		}
	})
}

// FuzzFrames checks that a stream means the same however it is cut into reads, and that the buffer stays bounded.
func FuzzFrames(f *testing.F) {
	frame := func(tag uint32, body string) []byte {
		return append(binary.LittleEndian.AppendUint32(nil, tag<<24|uint32(len(body))), body...)
	}
	f.Add(bytes.Join([][]byte{frame(1, "one"), frame(1, ""), frame(1, string(make([]byte, 5000)))}, nil), uint16(3))
	f.Add([]byte{0xff, 0xff, 0xff, 1}, uint16(1))
	f.Fuzz(func(t *testing.T, stream []byte, step uint16) {
		parse := func(step int) (messages [][]byte, failed bool) {
			r := newReceiver(t, 1)
			for part := range slices.Chunk(stream, min(step, minRead)) {
				if failed = r.feed(0, part) != nil; failed {
					break
				}
				require.LessOrEqual(t, len(r.conns[0].partial), frameHeader+maxMessage)
			}
			return r.got[0], failed
		}
		whole, wholeFailed := parse(minRead)
		cut, cutFailed := parse(int(step) + 1)
		assert.Equal(t, whole, cut)
		assert.Equal(t, wholeFailed, cutFailed)
	})
}
