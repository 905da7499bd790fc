//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

var (
	errOtherJob = errors.New("a process of another job, or built with another release")
	errHungUp   = errors.New("it closed its UCX endpoint")
)

// maxGrace bounds the polls for which a failed peer's last messages are awaited while others keep the worker busy.
const maxGrace = 256

// A conn is the endpoint for one peer.
type conn struct {
	m    *module
	peer btl.PeerID
	ep   epHandle
	output
	input
	leasing
	silence
	// requests counts those of the module's that are this connection's.
	requests int
	// foreign is nil for a process of this library.
	foreign *foreignPeer

	// cause is why the connection is over, and err what operations then complete with.
	cause, err error
	grace      int
}

func (m *module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	c, err := m.connect(peer)
	switch {
	case err != nil:
		return nil, err
	case c.foreign != nil:
		return c.foreign, nil
	}
	return c, nil
}

func (m *module) connect(peer btl.Peer) (*conn, error) {
	if m.closed {
		return nil, btl.ErrClosed
	}
	c := m.conns[peer.ID]
	if c != nil && (c.ep != 0 || c.err != nil) {
		return c, nil
	}
	if !address(peer.Address).complete() {
		return nil, btl.ErrUnreachable
	}
	c = m.conn(peer.ID)
	if err := c.dial(peer.Address); errors.Is(err, btl.ErrUnreachable) {
		return nil, err
	} else if err != nil {
		c.fail(err)
	}
	return c, nil
}

func (m *module) conn(peer btl.PeerID) *conn {
	c := m.conns[peer]
	if c == nil {
		c = &conn{m: m, peer: peer, leasing: newLeasing()}
		c.theirToken = m.self.token(&m.cfg.Secret, peer)
		m.conns[peer] = c
	}
	return c
}

// dial makes the endpoint. The first message on it is this module's address, since the peer may have no other source for it.
func (c *conn) dial(to address) error {
	m := c.m
	if !to.sealedBy(&m.cfg.Secret, c.peer) {
		return errOtherJob
	}
	if err := c.attach(to.ucp()); err != nil {
		return err
	}
	c.myToken = to.token(&m.cfg.Secret, m.cfg.Self)
	c.controlWith(hello, m.self)
	if c.peer != m.cfg.Self {
		m.startWatching(c)
	}
	return nil
}

func (c *conn) attach(ucpAddress []byte) error {
	ep, s := c.m.worker.dial(ucpAddress, !c.m.cfg.Requested)
	switch {
	case s == unreachable && !c.m.cfg.Requested:
		return &optional.Fallback{Err: btl.ErrUnreachable, Reason: "the RDMA network does not reach some other host's"}
	case s == unreachable:
		return btl.ErrUnreachable
	case s != success:
		return s.err()
	}
	c.ep, c.m.byEndpoint[ep] = ep, c
	c.m.needPoll()
	return nil
}

// fail stops the output, and has the peer reported once its last messages are in.
func (c *conn) fail(cause error) {
	if c.err == nil && c.m.closed {
		c.err = btl.ErrClosed // the peer has most likely answered the goodbye
	} else if c.err == nil {
		c.cause, c.err = cause, fmt.Errorf("%w: %w", btl.ErrPeerFailed, cause)
		c.m.failing = append(c.m.failing, c)
		c.m.needPoll()
	}
}

// Drop implements optional.Dropper. UCX itself may never give up a host that has gone silent.
func (m *module) Drop(peer btl.PeerID, cause error) {
	if c := m.conns[peer]; c != nil {
		c.disconnect(cause)
	}
}

// disconnect stops delivering from a peer that may still be alive. It says goodbye, because over shared memory
// nothing else would tell the peer.
func (c *conn) disconnect(cause error) {
	c.discarding = true
	if c.foreign == nil {
		c.control(goodbye)
	}
	c.fail(cause)
}

// reap gives up the failed peers from which nothing more is to come.
func (m *module) reap(quiet bool) int {
	failing := m.failing
	m.failing = nil
	for _, c := range failing {
		c.grace++
		if quiet || c.discarding || c.grace > maxGrace {
			m.cfg.Fail(c.peer, c.cause)
			c.hangUp(c.err)
		} else {
			m.failing = append(m.failing, c)
		}
	}
	return 1
}

// hangUp closes the endpoint, which makes UCX end the requests on it.
func (c *conn) hangUp(err error) {
	c.discarding = true
	if c.err == nil {
		c.err = err
	}
	c.outOfOrder = nil
	c.flush()
	c.failRemotes()
	if ep := c.ep; ep != 0 {
		c.ep = 0
		delete(c.m.byEndpoint, ep)
		id := c.m.begin(c, (*closing)(c))
		c.m.started(id, c.m.worker.hangUp(ep, id))
	}
}

// A closing is a connection as the completion of its endpoint's close.
type closing conn

func (c *closing) Complete(error) {
	(*conn)(c).writeOffLeases()
	(*conn)(c).dropRequests()
}

// dropRequests fails the requests that UCX left hanging when the endpoint went.
func (c *conn) dropRequests() {
	if c.requests == 0 {
		return
	}
	for id, r := range c.m.requests.All() {
		if r.conn != c {
			continue
		}
		c.m.requests.Remove(id)
		c.requests--
		r.done.Complete(c.abandon(r.done))
	}
}
