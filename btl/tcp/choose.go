package tcp

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// Two peers may dial each other at once, each at several addresses, and must agree on one connection. On each
// connection that passes the handshake, the peer with the higher id sends the byte ready. The other peer answers
// chosen to the first ready that it gets, and rejected to the rest. Both have then admitted the chosen connection,
// so no lobby can still drop it.
const (
	rejected byte = iota
	chosen
	ready
)

// An attempt is the state of connecting with one peer, from either side.
type attempt struct {
	claimed atomic.Bool
	decided chan struct{}
	// undecided is held, for reading, by each connection that waits for its verdict.
	undecided sync.RWMutex
	watch     atomic.Pointer[sock.Watch]
	// broke is why the TLS relay ended. The module itself sees only that its end of the relay has closed.
	broke atomic.Pointer[error]
}

var errSuperseded = errors.New("the peer chose another connection, which did not arrive")

// choose hands a connection that has passed the handshake over to the module, if it is the chosen one.
func (c *connector) choose(ctx context.Context, conn *sock.Watched, peer btl.PeerID) error {
	a := c.attempt(peer)
	o := outcome{peer: peer}
	if c.self > peer {
		if err := a.hearVerdict(conn); err != nil {
			return err
		}
	} else {
		if _, err := readByte(conn); err != nil {
			return err
		}
		if !a.claimed.CompareAndSwap(false, true) {
			_, _ = conn.Write([]byte{rejected}) // a hang-up says as much
			return errSuperseded
		}
		_, o.err = conn.Write([]byte{chosen})
	}
	if o.err == nil {
		var watch *sock.Watch
		o.fd, watch, o.err = conn.Detach()
		a.watch.Store(watch)
	}
	conn.Close()
	if o.err == nil && c.tls {
		o.fd, o.err = c.encrypt(ctx, o.fd, peer)
	}
	c.report(o)
	close(a.decided)
	return nil
}

// hearVerdict returns nil if it has claimed the attempt for conn.
func (a *attempt) hearVerdict(conn io.ReadWriter) error {
	a.undecided.RLock()
	defer a.undecided.RUnlock()
	if _, err := conn.Write([]byte{ready}); err != nil {
		return err
	}
	verdict, err := readByte(conn)
	if err == nil && (verdict != chosen || !a.claimed.CompareAndSwap(false, true)) {
		return errSuperseded
	}
	return err
}

// giveUp claims the attempt for a failure, unless a connection that still waits for its verdict turns out to be chosen.
func (a *attempt) giveUp() bool {
	a.undecided.Lock()
	defer a.undecided.Unlock()
	return a.claimed.CompareAndSwap(false, true)
}

func readByte(r io.Reader) (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r, b[:])
	return b[0], err
}
