package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A connector makes connections on goroutines of its own and leaves them for Poll.
type connector struct {
	identity
	network   network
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

// An outcome is a connection to a peer, or the reason why there is none.
type outcome struct {
	peer btl.PeerID
	fd   sock.FD
	wire *wire
	path path
	// number is the lane's, and the same at both ends.
	number uint8
	// further says that this is not about the first connection, so that an error does no harm.
	further bool
	err     error
}

// discard closes a connection that the module will not use.
func (o outcome) discard() error {
	o.wire.Stop()
	return o.fd.Close()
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
	if cfg.MultiHost {
		if c.network, err = chooseNetwork(values); err != nil {
			return nil, err
		}
	}
	if c.listeners, c.address, err = listen(values, cfg.MultiHost, c.network); err != nil {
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
	theirs, err := c.answer(caller)
	c.refuseMixedTLS(theirs.From, err)
	if err == nil && caller.Admit() == nil {
		_ = c.choose(c.ctx, caller.Conn.(*sock.Watched), theirs.From, theirs.Further)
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
		var r race
		for _, target := range targets {
			c.running.Go(func() {
				if err := c.dialOne(ctx, peer, target, to.echo, &r); err != nil {
					failures <- fmt.Errorf("%v: %w", target.AddrPort, err)
				}
			})
		}
		var reasons []string
		refused := len(targets) > 0
		for range targets {
			select {
			case <-a.decided:
				return
			case err := <-failures:
				reasons = append(reasons, err.Error())
				refused = refused && errors.Is(err, syscall.ECONNREFUSED)
			}
		}
		if len(targets) == 0 {
			reasons = []string{"it has no address other than loopback"}
		}
		if a.giveUp() {
			c.report(outcome{peer: peer, err: &optional.NoConnection{Reason: "no TCP connection: " + strings.Join(reasons, "; "), Refused: refused}})
		}
	})
}

func (c *connector) dialer(echoPort uint16) sock.Dialer {
	return sock.Dialer{
		Timeout: c.timeout, EchoPort: echoPort,
		Control: func(_, _ string, rc syscall.RawConn) error { return c.control.apply(rc) },
	}
}

func (c *connector) dialOne(ctx context.Context, peer btl.PeerID, to target, echoPort uint16, r *race) error {
	err := c.dialer(echoPort).Call(ctx, to.String(), func(conn *sock.Watched) error {
		speed := path{c.network.endAt(conn), to.end}.speed()
		defer r.enter(speed)()
		if err := c.call(conn, peer, false); err != nil {
			return err
		}
		r.giveWay(ctx, speed)
		return c.choose(ctx, conn, peer, false)
	})
	c.refuseMixedTLS(peer, err)
	if opErr := (*net.OpError)(nil); errors.As(err, &opErr) {
		return opErr.Err // the caller names the address
	}
	return err
}

// errNoMoreLanes is the last outcome of dialFurther.
var errNoMoreLanes = errors.New("every address has been tried")

// dialFurther starts opening lanes beside the first, at those of a peer's addresses that other devices lead to.
func (c *connector) dialFurther(peer btl.PeerID, to address, first path) {
	dialer := c.dialer(to.echo)
	dialer.Impatient = true
	greet := func(conn *sock.Watched) error {
		if err := c.call(conn, peer, true); err != nil {
			return err
		}
		return c.choose(c.ctx, conn, peer, true)
	}
	c.running.Go(func() {
		var dials sync.WaitGroup
		for _, t := range to.remote {
			if (path{c.network.endTowards(t.AddrPort), t.end}).complements(first) {
				dials.Go(func() { _ = dialer.Call(c.ctx, t.String(), greet) }) // the peers do without a lane that fails
			}
		}
		dials.Wait()
		c.report(outcome{peer: peer, further: true, err: errNoMoreLanes})
	})
}

func (c *connector) close() error {
	c.cancel()
	err := c.echo.close()
	for _, l := range c.listeners {
		err = errors.Join(err, l.Close())
	}
	c.running.Wait()
	for _, o := range c.takeOutcomes() {
		if o.err == nil {
			err = errors.Join(err, o.discard())
		}
	}
	return err
}
