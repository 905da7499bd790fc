package sm

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// version changes with the ring's layout or any message format above it.
const version = 3

var errHungUp = errors.New("its shared-memory link closed")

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

// A hello accompanies a ring's descriptor: version, sender, and proof of the job's secret.
const helloSize = 8 + sha256.Size

func (m *module) hello(from btl.PeerID, to address) []byte {
	b := binary.LittleEndian.AppendUint32(nil, version)
	b = binary.LittleEndian.AppendUint32(b, uint32(from))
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
		lobby := sock.NewLobby()
		for {
			caller, err := lobby.Accept(m.listener, sock.OwnUserOnly)
			if err != nil {
				m.report(event{peer: m.cfg.Self, lost: err})
				return
			}
			m.watchers.Go(func() { m.admit(caller) })
		}
	})
	return nil
}

// admit takes the ring that comes over a new connection. A stranger is dropped without a word.
func (m *module) admit(caller *sock.Caller) {
	defer caller.Close()
	defer context.AfterFunc(m.ctx, func() { caller.Close() })()
	conn := caller.Conn.(*net.UnixConn)
	hello := make([]byte, helloSize)
	n, file, err := sock.ReadWithFile(conn, hello)
	if err != nil {
		return
	}
	peer := btl.PeerID(binary.LittleEndian.Uint32(hello[4:]))
	genuine := hmac.Equal(hello[:n], m.hello(peer, m.address)) && caller.Admit() == nil && m.firstHello(peer)
	var segment []byte
	err = errors.New("no descriptor left for its ring")
	if file != nil {
		if genuine {
			segment, err = shm.Map(file, segmentSize)
		}
		file.Close()
	}
	switch {
	case !genuine:
	case err != nil:
		m.report(event{peer: peer, lost: err})
	default:
		in := &inbound{reader: reader{ring: newRing(segment)}, peer: peer, budget: pollBudget}
		in.bell.attach(conn)
		in.bell.ring() // which tells the peer that its ring has been taken
		m.report(event{peer: peer, ring: in})
		m.answerBell(conn, peer)
	}
}

// firstHello is false for a replay: a peer offers one ring only.
func (m *module) firstHello(peer btl.PeerID) bool {
	_, repeated := m.greeted.LoadOrStore(peer, true)
	return !repeated
}

// answerBell wakes the module for each byte from a peer, and reports the peer as lost when the socket closes.
func (m *module) answerBell(conn io.Reader, peer btl.PeerID) {
	var rings [64]byte
	for {
		if _, err := conn.Read(rings[:]); err != nil {
			m.report(event{peer: peer, lost: errHungUp})
			return
		}
		m.cfg.Wake()
	}
}

// A doorbell wakes the process at the other end of a socket. It can be rung even before that process has taken the
// ring.
type doorbell struct {
	conn atomic.Pointer[syscall.RawConn]
}

func (d *doorbell) attach(conn *net.UnixConn) {
	rc, _ := conn.SyscallConn() // fails only for a nil conn
	d.conn.Store(&rc)
}

var bellByte = []byte{1}

// ring ignores errors. A full socket holds a wake-up already, and a broken one is noticed by its reader.
func (d *doorbell) ring() {
	_ = (*d.conn.Load()).Control(func(fd uintptr) { _ = unix.Send(int(fd), bellByte, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) })
}
