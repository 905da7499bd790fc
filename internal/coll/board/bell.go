package board

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A Bell wakes a rank that sleeps until something happens on one of its boards, and rings the bells of others.
//
// It is a datagram socket, so any neighbour can ring it without a connection. A futex would do that too, but the
// goroutine that slept on it would keep one of the rank's few Ps for up to 20 ms. Ranks that share a process
// call each other instead, which takes no descriptor.
type Bell struct {
	name bellName
	// wake is nil unless the bell is one of inProcess, and conn is nil if it is.
	wake func()
	conn *net.UnixConn
	fd   int
	// heard counts the rings that have been read.
	heard      atomic.Uint64
	neighbours map[bellName]*neighbour

	ctx                 context.Context
	cancel              context.CancelFunc
	listening, retrying sync.WaitGroup
}

// A neighbour is the bell of another rank.
type neighbour struct {
	address syscall.SockaddrUnix
	// heard is what its count will at least come to by the rings that it has been sent from here.
	heard uint64
}

type bellName [16]byte

func (n bellName) address() string { return fmt.Sprintf("@gorun-bell-%x", [16]byte(n)) }

// inProcess finds, by its name, an open bell whose neighbours are all in this process.
var inProcess sync.Map

// Open has wake called, on another goroutine, whenever the bell is rung. It does nothing if the bell is open.
// oneProcess says that all neighbours are in this process. Then wake must not block.
func (b *Bell) Open(wake func(), oneProcess bool) error {
	if b.conn != nil || b.wake != nil {
		return nil
	}
	rand.Read(b.name[:])
	if oneProcess {
		b.wake = wake
		inProcess.Store(b.name, b)
		return nil
	}
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: b.name.address()})
	if err != nil {
		return fmt.Errorf("open a socket for collectives: %w", err)
	}
	b.conn, b.neighbours = conn, map[bellName]*neighbour{}
	raw, _ := conn.SyscallConn() // these two fail only once conn is closed
	_ = raw.Control(func(fd uintptr) { b.fd = int(fd) })
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.listening.Go(func() {
		for ring := make([]byte, 1); ; wake() {
			if _, err := conn.Read(ring); errors.Is(err, net.ErrClosed) {
				return
			}
			b.heard.Add(1)
		}
	})
	return nil
}

// Close closes the bell if it is open. Its socket rings no others from then on.
func (b *Bell) Close() {
	if b.wake != nil {
		inProcess.Delete(b.name)
	}
	if b.conn != nil {
		b.cancel()
		b.retrying.Wait()
		b.conn.Close()
		b.listening.Wait()
	}
}

// ring wakes a rank that fell asleep when it had heard so many rings, unless it had yet to hear one from here. A rank that
// polls does not read its bell, so its socket would otherwise fill up.
//
// ring never blocks. The kernel refuses a datagram while a few hundred of this socket's are unread, as when it has woken
// that many ranks on a few cores, so a goroutine then keeps trying.
func (b *Bell) ring(name bellName, heard uint64) {
	if b.wake != nil {
		if other, open := inProcess.Load(name); open {
			other.(*Bell).wake()
		}
		return
	}
	n := b.neighbours[name]
	if n == nil {
		n = &neighbour{address: syscall.SockaddrUnix{Name: name.address()}}
		b.neighbours[name] = n
	}
	if heard < n.heard {
		return
	}
	n.heard = heard + 1
	if b.ctx.Err() != nil || b.tryRing(&n.address) {
		return
	}
	own := &syscall.SockaddrUnix{Name: n.address.Name} // Sendto writes to it
	b.retrying.Go(func() {
		for backoff := new(sock.Backoff); backoff.Wait(b.ctx) && !b.tryRing(own); {
			continue
		}
	})
}

// tryRing reports whether a bell was rung, or has been closed.
func (b *Bell) tryRing(to *syscall.SockaddrUnix) bool {
	err := syscall.Sendto(b.fd, nil, 0, to)
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}
