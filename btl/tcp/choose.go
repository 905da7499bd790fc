package tcp

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// Two peers may dial each other at once, each at several addresses, and must agree on their lanes. On each connection
// that passes the handshake, the peer with the higher id says that it is ready. The other peer answers with the lane's
// number, or with rejected: 0 goes to the first ready that it gets, and the next ones to further lanes that share no
// device. Both have then admitted the chosen connection, so no lobby can still drop it.
const (
	ready    = 0xfe
	rejected = 0xff
)

// maxLanes bounds the connections that two peers ever have.
const maxLanes = 8

// An attempt is the state of connecting with one peer, from either side.
type attempt struct {
	// claimed and decided are about the first connection.
	claimed atomic.Bool
	decided chan struct{}
	// undecided is held, for reading, by each connection that waits for its verdict.
	undecided sync.RWMutex

	mu sync.Mutex
	// paths has those of the lanes so far, at the peer with the lower id.
	paths []path
}

var errSuperseded = errors.New("the peer chose another connection, which did not arrive")

// choose hands a connection that has passed the handshake over to the module, if it is chosen.
func (c *connector) choose(ctx context.Context, conn *sock.Watched, peer btl.PeerID, further bool) error {
	a := c.attempt(peer)
	if further {
		select {
		case <-a.decided: // so that the module gets the first connection first
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	o := outcome{peer: peer, further: further, path: path{local: c.network.endOf(conn)}}
	agree := a.giveVerdict
	if c.self > peer {
		agree = a.hearVerdict
	}
	if err := agree(conn, &o); err != nil {
		return err
	}
	if o.err == nil {
		o.wire = new(wire)
		o.fd, o.wire.Watch, o.err = conn.Detach()
	}
	conn.Close()
	if o.err == nil && c.tls {
		o.fd, o.err = c.encrypt(ctx, o.fd, o.wire, peer)
	}
	if !further {
		defer close(a.decided)
	}
	c.report(o)
	return nil
}

// giveVerdict returns nil if it has chosen conn, and then completes o.
func (a *attempt) giveVerdict(conn io.ReadWriter, o *outcome) (err error) {
	if _, o.path.remote, err = readWord(conn); err != nil {
		return err
	}
	if o.number = a.claim(o.path, o.further); o.number == rejected {
		_ = writeWord(conn, rejected, o.path.local) // a hang-up says as much
		return errSuperseded
	}
	o.err = writeWord(conn, o.number, o.path.local)
	return nil
}

// claim returns the number of a new lane, or rejected.
func (a *attempt) claim(p path, further bool) uint8 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if further && (len(a.paths) == maxLanes || slices.ContainsFunc(a.paths, func(q path) bool { return !p.apart(q) })) {
		return rejected
	}
	if !further && !a.claimed.CompareAndSwap(false, true) {
		return rejected
	}
	a.paths = append(a.paths, p)
	return uint8(len(a.paths) - 1)
}

// hearVerdict returns nil if conn has been chosen, and then completes o.
func (a *attempt) hearVerdict(conn io.ReadWriter, o *outcome) (err error) {
	a.undecided.RLock()
	defer a.undecided.RUnlock()
	if err := writeWord(conn, ready, o.path.local); err != nil {
		return err
	}
	if o.number, o.path.remote, err = readWord(conn); err != nil {
		return err
	}
	if o.number >= maxLanes || o.further != (o.number > 0) || !o.further && !a.claimed.CompareAndSwap(false, true) {
		return errSuperseded
	}
	return nil
}

// giveUp claims the attempt for a failure, unless a connection that still waits for its verdict turns out to be chosen.
func (a *attempt) giveUp() bool {
	a.undecided.Lock()
	defer a.undecided.Unlock()
	return a.claimed.CompareAndSwap(false, true)
}

// writeWord sends ready or a verdict, with the sender's end of the connection.
func writeWord(w io.Writer, word uint8, e end) error {
	_, err := w.Write(e.append([]byte{word}))
	return err
}

func readWord(r io.Reader) (uint8, end, error) {
	var b [1 + endSize]byte
	if _, err := io.ReadFull(r, b[:]); err != nil {
		return 0, end{}, err
	}
	e, ok := parseEnd(b[1:])
	if !ok {
		return 0, end{}, btl.ErrProtocol
	}
	return b[0], e, nil
}

// maxGivingWay bounds the wait for a faster connection, at whose end may be a program that never answers.
const maxGivingWay = time.Second

// A race is the connections of one dial that the peer's kernel has accepted. Each gives way to the faster ones among
// them. An address that leads nowhere never enters, and so delays nothing.
type race struct {
	mu      sync.Mutex
	runners []runner
}

type runner struct {
	speed uint32
	out   chan struct{}
}

// enter adds a connection of the given nominal speed.
func (r *race) enter(speed uint32) (leave func()) {
	out := make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runners = append(r.runners, runner{speed, out})
	return func() { close(out) }
}

// giveWay waits until the connections that are known to be faster have been chosen or have failed.
func (r *race) giveWay(ctx context.Context, speed uint32) {
	r.mu.Lock()
	runners := r.runners
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, maxGivingWay)
	defer cancel()
	for _, other := range runners {
		if speed > 0 && other.speed > speed {
			select {
			case <-other.out:
			case <-ctx.Done():
			}
		}
	}
}
