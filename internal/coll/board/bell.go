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
	raw  syscall.RawConn

	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

type bellName [16]byte

func (n bellName) address() string { return fmt.Sprintf("@gorun-bell-%x", n[:]) }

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
	b.conn = conn
	b.raw, _ = conn.SyscallConn() // fails only once conn is closed
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.goroutines.Go(func() {
		for ring := make([]byte, 1); ; wake() {
			if _, err := conn.Read(ring); errors.Is(err, net.ErrClosed) {
				return
			}
		}
	})
	return nil
}

// Close closes the bell if it is open. It is called after that of all its boards.
func (b *Bell) Close() {
	if b.conn != nil {
		b.cancel()
		b.conn.Close()
		b.goroutines.Wait()
	}
}

// ring never blocks. The kernel refuses a datagram while a few hundred of this socket's are unread, as when it has woken
// that many ranks on a few cores, so a goroutine then keeps trying.
func (b *Bell) ring(name bellName) {
	if !b.tryRing(name) {
		b.goroutines.Go(func() {
			for backoff := new(sock.Backoff); backoff.Wait(b.ctx) && !b.tryRing(name); {
				continue
			}
		})
	}
}

// tryRing reports whether the bell was rung, or has been closed.
func (b *Bell) tryRing(name bellName) bool {
	var err error
	_ = b.raw.Control(func(fd uintptr) { // fails only once this bell is closed
		err = syscall.Sendto(int(fd), []byte{1}, 0, &syscall.SockaddrUnix{Name: name.address()})
	})
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}
