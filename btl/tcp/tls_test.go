package tcp

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/btltest"
	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestConformanceUnderTLS(t *testing.T) {
	t.Setenv(settings.TLS, "1")
	btltest.Run(t, btltest.Registered(t, "tcp"))
}

// A tapped is two modules with a proxy between them that records, and on request alters, what the sender writes.
type tapped struct {
	t        *testing.T
	modules  [2]btl.Module
	lost     [2]error
	received [][]byte
	sender   btl.Endpoint
	alter    atomic.Bool

	mu   sync.Mutex
	wire []byte
}

func tap(t *testing.T, senderTLS, receiverTLS string) *tapped {
	p := &tapped{t: t}
	proxy, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback4.AsSlice()})
	require.NoError(t, err)
	var copying sync.WaitGroup
	t.Cleanup(func() {
		proxy.Close()
		copying.Wait()
	})
	var router btl.Router
	router.Handle(1, func(_ btl.PeerID, msg []byte) error {
		p.received = append(p.received, bytes.Clone(msg))
		return nil
	})
	for i, setting := range []string{senderTLS, receiverTLS} {
		p.modules[i], err = open(btl.Config{
			Self: btl.PeerID(i), Secret: testSecret, Settings: map[string]string{settings.TLS: setting},
			Router: &router, Wake: func() {}, Fail: func(_ btl.PeerID, cause error) { p.lost[i] = cause },
		})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, p.modules[i].Close()) })
	}
	genuine, _ := parseAddress(p.modules[1].Address())
	copying.Go(func() { p.forward(proxy, genuine.local.String()) })
	detour := address{locality: genuine.locality, local: proxy.Addr().(*net.TCPAddr).AddrPort()}
	p.sender, err = p.modules[0].Connect(btl.Peer{ID: 1, Address: detour.bytes()})
	require.NoError(t, err)
	return p
}

func (p *tapped) forward(proxy net.Listener, to string) {
	from, err := proxy.Accept()
	if !assert.NoError(p.t, err) {
		return
	}
	onward, err := net.Dial("tcp", to)
	if !assert.NoError(p.t, err) {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(from, onward)
		from.Close()
	})
	for b := make([]byte, 1<<16); err == nil; {
		var n int
		n, err = from.Read(b)
		p.mu.Lock()
		p.wire = append(p.wire, b[:n]...)
		p.mu.Unlock()
		if n > 0 && p.alter.Load() {
			b[n-1] ^= 1
		}
		_, _ = onward.Write(b[:n])
	}
	onward.Close()
	back.Wait()
}

func (p *tapped) send(msg []byte) {
	copy(p.sender.Reserve(len(msg)), msg)
	p.sender.Commit(1)
	p.modules[0].Push()
}

func (p *tapped) until(done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Microsecond) {
		require.True(p.t, time.Now().Before(deadline), "lost: %v", p.lost)
		p.modules[0].Poll()
		p.modules[1].Poll()
	}
}

func TestOnlyTLSKeepsThePayloadOffTheWire(t *testing.T) {
	const word = "confidential"
	payload := bytes.Repeat([]byte(word), 3000)
	for setting, visible := range map[string]bool{"0": true, "1": false} {
		p := tap(t, setting, setting)
		p.send(payload)
		p.until(func() bool { return len(p.received) == 1 })
		assert.Equal(t, payload, p.received[0])
		p.mu.Lock()
		assert.Greater(t, len(p.wire), len(payload))
		assert.Equal(t, visible, bytes.Contains(p.wire, []byte(word)), "%s=%s", settings.TLS, setting)
		assert.False(t, bytes.Contains(p.wire, testSecret[:8]))
		p.mu.Unlock()
	}
}

func TestAnAlteredRecordEndsTheConnection(t *testing.T) {
	p := tap(t, "1", "1")
	p.send([]byte("whole"))
	p.until(func() bool { return len(p.received) == 1 })
	p.alter.Store(true)
	p.send([]byte("altered"))
	p.until(func() bool { return p.lost[0] != nil && p.lost[1] != nil })
	assert.ErrorContains(t, p.lost[1], "bad record MAC")
	assert.Len(t, p.received, 1)
}

func TestBothSidesHearOfADisagreementOnTLS(t *testing.T) {
	for _, sides := range [][2]string{{"1", ""}, {"", "1"}} {
		p := tap(t, sides[0], sides[1])
		p.send([]byte("never sent"))
		p.until(func() bool { return p.lost[0] != nil && p.lost[1] != nil })
		assert.ErrorContains(t, p.lost[0], "GORUN_TLS")
		assert.ErrorContains(t, p.lost[1], "GORUN_TLS")
		assert.Empty(t, p.received)
	}
}

func TestOnlyThePairsKeyIsAccepted(t *testing.T) {
	config := func(id identity, peer btl.PeerID) *tls.Config {
		c, err := id.tlsConfig(peer)
		require.NoError(t, err)
		return c
	}
	shake := func(server, client *tls.Config) (atServer, atClient error) {
		a, b := net.Pipe()
		var done sync.WaitGroup
		done.Go(func() {
			atServer = tls.Server(a, server).Handshake()
			a.Close()
		})
		atClient = tls.Client(b, client).Handshake()
		b.Close()
		done.Wait()
		return atServer, atClient
	}
	genuine := config(identity{self: 0, secret: testSecret}, 1)
	atServer, atClient := shake(genuine, config(identity{self: 1, secret: testSecret}, 0))
	require.NoError(t, atServer)
	require.NoError(t, atClient)
	for _, other := range []identity{{self: 1, secret: [32]byte{1}}, {self: 2, secret: testSecret}} {
		trusting := config(other, 0)
		trusting.VerifyConnection = nil
		atServer, _ = shake(genuine, trusting)
		assert.ErrorIs(t, atServer, errOtherKey)
		_, atClient = shake(trusting, genuine)
		assert.ErrorIs(t, atClient, errOtherKey)
	}
}
