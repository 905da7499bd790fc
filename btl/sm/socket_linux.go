package sm

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// version changes with the segment's layout or any message format above it.
const version = 4

var (
	errHungUp  = errors.New("its shared-memory link closed")
	errRefused = errors.New("it could not map this process's shared memory")
)

// An address is what a module tells its peers.
type address struct {
	Locality sock.Locality
	User     user
	// Socket names the listener, in the abstract namespace so that nothing is left behind.
	Socket  [12]byte
	Process process
}

func (a address) bytes() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, a) // cannot fail for fixed-size fields
	return b
}

func parseAddress(b []byte) (a address, ok bool) {
	n, err := binary.Decode(b, binary.LittleEndian, &a)
	return a, err == nil && n == len(b)
}

func (a address) socket() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@gorun-sm-%x", a.Socket)}
}

// A hello accompanies the caller's segment: version, caller, the listener's seat in that segment, and proof of the job's
// secret. A welcome accompanies the listener's segment, and holds the caller's seat there.
const (
	helloSize   = 12 + sha256.Size
	welcomeSize = 4
	// A module sends a marker to its own listener, which hangs up once it has dealt with all earlier callers.
	markerSize = 1
)

func (m *module) hello(from btl.PeerID, seat int, to address) []byte {
	b := binary.LittleEndian.AppendUint32(nil, version)
	b = binary.LittleEndian.AppendUint32(b, uint32(from))
	b = binary.LittleEndian.AppendUint32(b, uint32(seat))
	mac := hmac.New(sha256.New, m.cfg.Secret[:])
	mac.Write(b)
	mac.Write([]byte(to.socket().Name))
	return mac.Sum(b)
}

func (m *module) listen(self process) error {
	m.address = address{Locality: sock.OwnLocality(), User: ownUser(), Process: self}
	rand.Read(m.address.Socket[:])
	var err error
	if m.listener, err = net.ListenUnix("unix", m.address.socket()); err != nil {
		return err
	}
	m.watchers.Go(func() {
		// Each caller's channel closes once it and all before it have been dealt with.
		lobby, latest := sock.NewLobby(), make(chan struct{})
		close(latest)
		for {
			caller, err := lobby.Accept(m.listener, sock.OwnUserOnly)
			if err != nil {
				m.report(event{lost: err})
				return
			}
			earlier, own := latest, make(chan struct{})
			latest = own
			m.watchers.Go(func() {
				m.admit(caller, earlier)
				<-earlier
				close(own)
			})
		}
	})
	return nil
}

// awaitCallers returns once the calls that have come so far are answered. Behind a caller that stays silent, it returns
// when the lobby drops that one.
func (m *module) awaitCallers() {
	// Without a descriptor to spare, or in Close, there is nothing to wait for.
	_ = sock.CallUnix(m.ctx, m.address.socket().Name, func(conn *net.UnixConn) error {
		defer conn.Close()
		defer context.AfterFunc(m.ctx, func() { conn.Close() })()
		marker := make([]byte, markerSize)
		if _, err := conn.Write(marker); err != nil {
			return err
		}
		_, _ = conn.Read(marker) // until the hang-up
		return nil
	})
}

// admit exchanges segments over a new connection. A stranger is dropped without a word.
func (m *module) admit(caller *sock.Caller, earlier <-chan struct{}) {
	defer context.AfterFunc(m.ctx, func() { caller.Close() })()
	conn := caller.Conn.(*net.UnixConn)
	hello := make([]byte, helloSize)
	n, file, err := sock.ReadWithFile(conn, hello)
	defer file.Close()
	if n == markerSize {
		<-earlier
	}
	id, seat := btl.PeerID(binary.LittleEndian.Uint32(hello[4:])), int(binary.LittleEndian.Uint32(hello[8:]))
	if err != nil || !hmac.Equal(hello[:n], m.hello(id, seat, m.address)) || caller.Admit() != nil || !m.firstHello(id) {
		caller.Close()
		return
	}
	p, err := m.meet(id)
	if err != nil {
		caller.Close()
		m.report(event{lost: err})
		return
	}
	// After any other error the caller is dead, and its messages are still to be delivered.
	welcome := binary.LittleEndian.AppendUint32(nil, uint32(p.seat))
	for backoff := new(sock.Backoff); errors.Is(sock.WriteWithFile(conn, welcome, m.segment.File), unix.ETOOMANYREFS) && backoff.Wait(m.ctx); {
		continue
	}
	m.link(p, conn, file, seat)
}

// firstHello is false for a replay: a peer calls once only.
func (m *module) firstHello(peer btl.PeerID) bool {
	_, repeated := m.greeted.LoadOrStore(peer, true)
	return !repeated
}

// link takes over a connection on which both segments have been sent. It stays open until Close, whatever fails, because
// the peer takes a hang-up as proof that this process is done with its memory.
func (m *module) link(p *peer, conn *net.UnixConn, file *os.File, seat int) {
	attach(&p.bell.link, conn)
	m.announceEarly(p)
	e := event{peer: p, lost: errors.New("no descriptor left for its shared memory")}
	if file != nil {
		e.view, e.lost = mapView(file, seat)
	}
	if e.lost != nil {
		p.bell.refuse()
	}
	m.report(e)
	m.watchers.Go(func() { m.answerBell(p, conn) }) // on a fresh stack, which is smaller than the greeting's
}

// announceEarly rings for the messages whose own ring came before there was a connection.
func (m *module) announceEarly(p *peer) {
	if !common(m.segment.Bytes).seat(p.seat).early.empty() {
		p.bell.ring()
	}
}

// answerBell wakes the module for each byte from a peer, and reports the peer as gone when the socket closes.
func (m *module) answerBell(p *peer, conn *net.UnixConn) {
	defer conn.Close()
	defer context.AfterFunc(m.ctx, func() { conn.Close() })()
	var rings [64]byte
	for {
		n, err := conn.Read(rings[:])
		switch {
		case err != nil:
			m.report(event{peer: p, lost: errHungUp, gone: true})
			return
		case slices.Contains(rings[:n], refusal):
			m.report(event{peer: p, lost: errRefused})
		case p.rang.Swap(true):
			m.cfg.Wake()
		default:
			m.report(event{peer: p})
		}
	}
}

// A doorbell wakes the process at the other end of a socket.
type doorbell struct {
	// call is the connection of an offer that has not been answered. It serves until there is a link.
	link, call atomic.Pointer[syscall.RawConn]
}

func attach(to *atomic.Pointer[syscall.RawConn], conn *net.UnixConn) {
	rc, _ := conn.SyscallConn() // fails only for a nil conn
	to.Store(&rc)
}

func (d *doorbell) linked() bool { return d.link.Load() != nil }

// A link carries wake-ups, and the news that its sender could not map the other's segment.
const wakeUp, refusal = 1, 0

func (d *doorbell) ring()   { d.use(func(fd uintptr) { sendByte(fd, wakeUp) }) }
func (d *doorbell) refuse() { d.use(func(fd uintptr) { sendByte(fd, refusal) }) }

// use allocates unless f captures nothing.
func (d *doorbell) use(f func(fd uintptr)) {
	conn := d.link.Load()
	if conn == nil {
		conn = d.call.Load()
	}
	if conn != nil {
		_ = (*conn).Control(f) // fails only once the socket is closed
	}
}

var linkBytes = [...]byte{wakeUp: wakeUp, refusal: refusal}

// sendByte ignores errors. A full socket holds a wake-up already, and a broken one is noticed by its reader.
func sendByte(fd uintptr, b int) {
	_ = unix.Send(int(fd), linkBytes[b:b+1], unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}
