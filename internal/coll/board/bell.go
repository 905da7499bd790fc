package board

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A Bell wakes a rank that sleeps until something happens on one of its boards, and rings the bells of others.
//
// It is a datagram socket, so any neighbour can ring it without a connection. A futex would do that too, but the
// goroutine that slept on it would keep one of the rank's few Ps for up to 20 ms.
type Bell struct {
	name bellName
	conn *net.UnixConn
	fd   int
	// addresses saves making that of a neighbour's bell for each ring.
	addresses map[bellName]*syscall.SockaddrUnix

	ctx                 context.Context
	cancel              context.CancelFunc
	listening, retrying sync.WaitGroup
}

type bellName [16]byte

func (n bellName) address() string { return fmt.Sprintf("@gorun-bell-%x", [16]byte(n)) }

// Open has wake called, on another goroutine, whenever the bell is rung. It does nothing if the bell is open.
func (b *Bell) Open(wake func()) error {
	if b.conn != nil {
		return nil
	}
	rand.Read(b.name[:])
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: b.name.address()})
	if err != nil {
		return fmt.Errorf("open a socket for collectives: %w", err)
	}
	b.conn, b.addresses = conn, map[bellName]*syscall.SockaddrUnix{}
	raw, _ := conn.SyscallConn() // these two fail only once conn is closed
	_ = raw.Control(func(fd uintptr) { b.fd = int(fd) })
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.listening.Go(func() {
		for ring := make([]byte, 1); ; wake() {
			if _, err := conn.Read(ring); errors.Is(err, net.ErrClosed) {
				return
			}
		}
	})
	return nil
}

// Close closes the bell if it is open. It rings no others from then on.
func (b *Bell) Close() {
	if b.conn != nil {
		b.cancel()
		b.retrying.Wait()
		b.conn.Close()
		b.listening.Wait()
	}
}

// ring never blocks. The kernel refuses a datagram while a few hundred of this socket's are unread, as when it has woken
// that many ranks on a few cores, so a goroutine then keeps trying.
func (b *Bell) ring(name bellName) {
	to := b.addresses[name]
	if to == nil {
		to = &syscall.SockaddrUnix{Name: name.address()}
		b.addresses[name] = to
	}
	if b.ctx.Err() != nil || b.tryRing(to) {
		return
	}
	own := &syscall.SockaddrUnix{Name: to.Name} // Sendto writes to it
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
