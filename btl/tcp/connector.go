package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A connector makes connections on goroutines of its own and leaves them for Poll.
type connector struct {
	identity
	address   address
	timeout   time.Duration
	control   congestionControl
	wake      func()
	listeners []net.Listener
	lobby     *sock.Lobby
	echo      echo

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	hasOutcomes atomic.Bool
	mu          sync.Mutex
	outcomes    []outcome
	peers       map[btl.PeerID]*attempt
}

// An outcome is a peer's connection, or the reason why it has none.
type outcome struct {
	peer btl.PeerID
	fd   sock.FD
	err  error
}

func newConnector(cfg btl.Config) (*connector, error) {
	c := &connector{
		identity: identity{self: cfg.Self, secret: cfg.Secret}, wake: cfg.Wake,
		lobby: sock.NewLobby(), peers: map[btl.PeerID]*attempt{},
	}
	values := settings.Values(cfg.Settings)
	var err error
	if c.timeout, err = values.Duration(settings.LinkTimeout, settings.DefaultLinkTimeout); err != nil {
		return nil, err
	}
	if c.timeout < time.Second {
		return nil, values.Invalid(settings.LinkTimeout, "at least 1s")
	}
	if c.tls, err = values.Bool(settings.TLS); err != nil {
		return nil, err
	}
	ports, err := parsePorts(values)
	if err != nil {
		return nil, err
	}
	if c.listeners, c.address, err = listen(values, cfg.MultiHost); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if c.echo, err = newEcho(ports, c.address.local.Port()); err != nil {
		return nil, errors.Join(err, c.close())
	}
	c.address.echo = c.echo.port
	c.control = congestionControl(values[settings.TCPCongestion])
	if err := c.control.applyToListeners(c.listeners); err != nil {
		return nil, errors.Join(err, c.close())
	}
	for _, l := range c.listeners {
		c.running.Go(func() { c.accept(l) })
	}
	return c, nil
}

func (c *connector) attempt(peer btl.PeerID) *attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers[peer] == nil {
		c.peers[peer] = &attempt{decided: make(chan struct{})}
	}
	return c.peers[peer]
}

func (c *connector) report(o outcome) {
	c.mu.Lock()
	c.outcomes = append(c.outcomes, o)
	c.hasOutcomes.Store(true)
	c.mu.Unlock()
	c.wake()
}

func (c *connector) takeOutcomes() []outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	outcomes := c.outcomes
	c.outcomes = nil
	c.hasOutcomes.Store(false)
	return outcomes
}

func (c *connector) accept(l net.Listener) {
	watch := func(conn net.Conn) (net.Conn, error) { return sock.Watching(conn.(*net.TCPConn), c.timeout) }
	for {
		caller, err := c.lobby.Accept(l, watch)
		if err != nil {
			if c.ctx.Err() == nil {
				c.report(outcome{peer: c.self, err: err})
			}
			return
		}
		c.running.Go(func() { c.admit(caller) })
	}
}

// admit runs the handshake with a caller, and drops it silently if that fails. A real peer calls again, or reports
// the failure itself.
func (c *connector) admit(caller *sock.Caller) {
	defer caller.Close()
	defer context.AfterFunc(c.ctx, func() { caller.Close() })()
	peer, err := c.answer(caller)
	c.refuseMixedTLS(peer, err)
	if err == nil && caller.Admit() == nil {
		_ = c.choose(c.ctx, caller.Conn.(*sock.Watched), peer)
	}
}

// refuseMixedTLS reports the peer at once if the handshake showed that only one side uses TLS, since no other
// address would do better.
func (c *connector) refuseMixedTLS(peer btl.PeerID, err error) {
	if errors.Is(err, errMixedTLS) && c.attempt(peer).claimed.CompareAndSwap(false, true) {
		c.report(outcome{peer: peer, err: err})
	}
}

// dial starts connecting to a peer, at all its addresses at once.
func (c *connector) dial(peer btl.PeerID, to address) {
	a := c.attempt(peer)
	if a.claimed.Load() {
		return
	}
	c.running.Go(func() {
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		targets := to.from(c.address.locality)
		failures := make(chan error, len(targets))
		for _, target := range targets {
			c.running.Go(func() {
				if err := c.dialOne(ctx, peer, target, to.echo); err != nil {
					failures <- fmt.Errorf("%v: %w", target, err)
				}
			})
		}
		var reasons []string
		for range targets {
			select {
			case <-a.decided:
				return
			case err := <-failures:
				reasons = append(reasons, err.Error())
			}
		}
		if len(targets) == 0 {
			reasons = []string{"it has no address other than loopback"}
		}
		if a.giveUp() {
			c.report(outcome{peer: peer, err: errors.New("no TCP connection: " + strings.Join(reasons, "; "))})
		}
	})
}

func (c *connector) dialOne(ctx context.Context, peer btl.PeerID, target netip.AddrPort, echoPort uint16) error {
	dialer := sock.Dialer{
		Timeout: c.timeout, EchoPort: echoPort,
		Control: func(_, _ string, rc syscall.RawConn) error { return c.control.apply(rc) },
	}
	err := dialer.Call(ctx, target.String(), func(conn *sock.Watched) error {
		if err := c.call(conn, peer); err != nil {
			return err
		}
		return c.choose(ctx, conn, peer)
	})
	c.refuseMixedTLS(peer, err)
	if opErr := (*net.OpError)(nil); errors.As(err, &opErr) {
		return opErr.Err // the caller names the address
	}
	return err
}

func (c *connector) close() error {
	c.cancel()
	err := c.echo.close()
	for _, l := range c.listeners {
		err = errors.Join(err, l.Close())
	}
	c.running.Wait()
	for _, a := range c.peers {
		a.unwatch()
	}
	for _, o := range c.takeOutcomes() {
		if o.err == nil {
			err = errors.Join(err, o.fd.Close())
		}
	}
	return err
}
