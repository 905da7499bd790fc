package tcp

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sock"
)

// A link counts as cut when the peer's kernel stops answering, so a peer that
// computes or is stopped is never taken for dead. TCP_USER_TIMEOUT would not do:
// it also ends a connection whose receiver answers, but has no room.

// looks is the number of looks at a connection within the timeout.
const looks = 6

type watch struct {
	fd sock.FD
	// unanswered counts the latest looks that found the kernel waiting for an answer.
	unanswered int
}

// detach returns a descriptor for conn, which is watched until unwatch.
func (c *connector) detach(conn *net.TCPConn, peer btl.PeerID) (sock.FD, error) {
	probe := max(c.timeout/looks, time.Second)
	// The probes give an idle link something to answer. Where patrol can see them, it gives up first.
	err := conn.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: probe, Interval: probe, Count: looks})
	if err != nil {
		return noFD, err
	}
	fd, err := sock.Detach(conn)
	if err != nil {
		return noFD, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watched[peer] = &watch{fd: fd}
	return fd, nil
}

// unwatch must precede the closing of the descriptor, whose number will be reused.
func (c *connector) unwatch(peer btl.PeerID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watched, peer)
}

// patrol shuts silent connections down, which their readers take for a hang-up.
func (c *connector) patrol() {
	interval, silent := c.timeout/looks, fmt.Errorf("its host has not answered for %v", c.timeout)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
		}
		c.mu.Lock()
		for peer, w := range c.watched {
			if !w.fd.Unanswered(interval / 2) {
				w.unanswered = 0
			} else if w.unanswered++; w.unanswered == looks-1 {
				c.peers[peer].broke.CompareAndSwap(nil, &silent)
				_ = w.fd.Shutdown() // fails only if the connection has ended anyway
			}
		}
		c.mu.Unlock()
	}
}

// cause returns why a peer's connection broke, given what the module saw of it.
func (c *connector) cause(peer btl.PeerID, seen error) error {
	if broke := c.attempt(peer).broke.Load(); broke != nil && (errors.Is(seen, errHungUp) || errors.Is(seen, syscall.EPIPE)) {
		return fmt.Errorf("%w: %w", errHungUp, *broke)
	}
	return seen
}
