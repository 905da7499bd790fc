package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sock"
)

const (
	defaultTimeout = settings.DefaultLinkTimeout
	// With more than crowd callers yet to prove themselves, each new one gets only
	// crowdedTimeout, so that silent strangers cannot use up the descriptors.
	crowd          = 256
	crowdedTimeout = 3 * time.Second
)

// A connector makes connections on goroutines of its own and leaves them for Poll.
//
// Two peers may dial each other at once, each at several addresses. The one with
// the lower id keeps the first connection to pass the handshake, and says on each,
// in one byte, whether it is the one.
type connector struct {
	identity
	address   address
	timeout   time.Duration
	control   congestionControl
	wake      func()
	listeners []net.Listener

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// callers counts the accepted connections still in their handshake; left signals each one's end.
	callers atomic.Int32
	left    chan struct{}

	hasNews atomic.Bool
	mu      sync.Mutex
	news    []outcome
	peers   map[btl.PeerID]*attempt
	watched map[btl.PeerID]*watch
}

// An outcome is a peer's connection, or the reason why it has none.
type outcome struct {
	peer btl.PeerID
	fd   sock.FD
	err  error
}

// An attempt is the state of connecting with one peer, from either side.
type attempt struct {
	claimed atomic.Bool
	settled chan struct{}
	// broke is why the connection ended, if the module cannot see that for itself.
	broke atomic.Pointer[error]
}

var errSuperseded = errors.New("the peer chose another connection, which did not arrive")

func newConnector(cfg btl.Config) (*connector, error) {
	c := &connector{
		identity: identity{self: cfg.Self, secret: cfg.Secret}, wake: cfg.Wake,
		left: make(chan struct{}, 1), peers: map[btl.PeerID]*attempt{}, watched: map[btl.PeerID]*watch{},
	}
	values := settings.Values(cfg.Settings)
	var err error
	if c.timeout, err = values.Duration(settings.LinkTimeout, defaultTimeout); err != nil {
		return nil, err
	}
	if c.timeout < time.Second {
		return nil, values.Invalid(settings.LinkTimeout, "at least 1s")
	}
	if c.tls, err = values.Bool(settings.TLS); err != nil {
		return nil, err
	}
	if c.listeners, c.address, err = listen(values, cfg.MultiHost); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.control = congestionControl(values[settings.TCPCongestion])
	if err := c.control.bequeath(c.listeners); err != nil {
		return nil, errors.Join(err, c.close())
	}
	for _, l := range c.listeners {
		c.running.Go(func() { c.accept(l) })
	}
	c.running.Go(c.patrol)
	return c, nil
}

func (c *connector) attempt(peer btl.PeerID) *attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers[peer] == nil {
		c.peers[peer] = &attempt{settled: make(chan struct{})}
	}
	return c.peers[peer]
}

func (c *connector) report(o outcome) {
	c.mu.Lock()
	c.news = append(c.news, o)
	c.hasNews.Store(true)
	c.mu.Unlock()
	c.wake()
}

func (c *connector) takeNews() []outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	news := c.news
	c.news = nil
	c.hasNews.Store(false)
	return news
}

func (c *connector) accept(l net.Listener) {
	for {
		waiting := c.callers.Load()
		conn, err := l.Accept()
		switch {
		case err == nil:
			timeout := c.timeout
			if c.callers.Add(1) > crowd {
				timeout = crowdedTimeout
			}
			c.running.Go(func() { c.admit(conn.(*net.TCPConn), timeout) })
		case c.ctx.Err() != nil:
			return
		case waiting > 0:
			// Most likely out of descriptors, of which the callers hold some.
			select {
			case <-c.left:
			case <-c.ctx.Done():
			}
		default:
			c.report(outcome{peer: c.self, err: err})
			return
		}
	}
}

// admit drops a stranger without a word; a real peer's dialler reports its own failure.
func (c *connector) admit(conn *net.TCPConn, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	_ = c.shake(ctx, conn, func() (btl.PeerID, error) { return c.answer(conn) })
	c.callers.Add(-1)
	select {
	case c.left <- struct{}{}:
	default:
	}
}

// dial starts connecting to a peer, at all its addresses at once.
func (c *connector) dial(peer btl.PeerID, to address) {
	a := c.attempt(peer)
	if a.claimed.Load() {
		return
	}
	c.running.Go(func() {
		ctx, cancel := context.WithTimeout(c.ctx, c.timeout)
		defer cancel()
		targets := to.from(c.address.locality)
		failures := make(chan error, len(targets))
		for _, target := range targets {
			c.running.Go(func() {
				if err := c.dialOne(ctx, peer, target); err != nil {
					failures <- fmt.Errorf("%v: %w", target, err)
				}
			})
		}
		var reasons []string
		for range targets {
			select {
			case <-a.settled:
				return
			case err := <-failures:
				reasons = append(reasons, err.Error())
			}
		}
		if len(targets) == 0 {
			reasons = []string{"it has no address other than loopback"}
		}
		if a.claimed.CompareAndSwap(false, true) {
			c.report(outcome{peer: peer, err: errors.New("no TCP connection: " + strings.Join(reasons, "; "))})
		}
	})
}

func (c *connector) dialOne(ctx context.Context, peer btl.PeerID, target netip.AddrPort) error {
	dialer := net.Dialer{Control: func(_, _ string, rc syscall.RawConn) error { return c.control.apply(rc) }}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, target)
	if err == nil {
		err = c.shake(ctx, conn, func() (btl.PeerID, error) { return peer, c.call(conn, peer) })
	}
	if errors.Is(err, errSuperseded) {
		<-ctx.Done() // which comes at once when the chosen connection arrives
	}
	if opErr := (*net.OpError)(nil); errors.As(err, &opErr) {
		return opErr.Err // the caller names the address
	}
	return err
}

// shake runs a handshake and hands the connection over if it is the chosen one. It closes conn.
func (c *connector) shake(ctx context.Context, conn *net.TCPConn, handshake func() (btl.PeerID, error)) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	peer, err := handshake()
	if errors.Is(err, errMixedTLS) && c.attempt(peer).claimed.CompareAndSwap(false, true) {
		c.report(outcome{peer: peer, err: err})
	}
	if err != nil {
		return err
	}
	a := c.attempt(peer)
	verdict := []byte{0}
	if c.self > peer {
		if _, err := io.ReadFull(conn, verdict); err != nil {
			return err
		}
		if verdict[0] == 0 || !a.claimed.CompareAndSwap(false, true) {
			return errSuperseded
		}
	} else {
		if a.claimed.CompareAndSwap(false, true) {
			verdict[0] = 1
		}
		if _, err = conn.Write(verdict); verdict[0] == 0 {
			return errSuperseded
		}
	}
	o := outcome{peer: peer, err: err}
	if err == nil {
		o.fd, o.err = c.detach(conn, peer)
	}
	if o.err == nil && c.tls {
		o.fd, o.err = c.encrypt(ctx, o.fd, peer)
	}
	c.report(o)
	close(a.settled)
	return nil
}

func (c *connector) close() error {
	c.cancel()
	var err error
	for _, l := range c.listeners {
		err = errors.Join(err, l.Close())
	}
	c.running.Wait()
	for _, o := range c.takeNews() {
		if o.err == nil {
			err = errors.Join(err, o.fd.Close())
		}
	}
	return err
}
