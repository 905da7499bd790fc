//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// leaseTimeout bounds Close's wait for leases.
const leaseTimeout = time.Second

const (
	// askLease carries the borrower's id for the lease, the registration's id, and 1 if the borrower would like an
	// exported handle. The other messages about a lease start with the lease's id too.
	askLease = firstLeaseControl + iota
	// grantLease adds the region's address and size, the length of UCX's key, that key, and any exported handle.
	grantLease
	// revokeLease refuses a lease, or asks for it back.
	revokeLease
	returnLease
)

// leasing is the part of a connection that concerns memory.
type leasing struct {
	// leases holds the registrations that the peer may touch, by its own ids.
	leases map[uint64]*registration
	// borrowed holds the remotes that have asked the peer for a lease, by their ids.
	borrowed map[uint64]*remote
}

func newLeasing() leasing {
	return leasing{leases: map[uint64]*registration{}, borrowed: map[uint64]*remote{}}
}

func (c *conn) handleLease(kind control, msg []byte) error {
	switch {
	case kind == askLease && len(msg) == 24:
		c.lend(le.Uint64(msg), le.Uint64(msg[8:]), le.Uint64(msg[16:]) != 0)
	case kind == returnLease && len(msg) == 8:
		c.endLease(le.Uint64(msg))
	case kind == grantLease && len(msg) >= 32 && le.Uint64(msg[24:]) <= uint64(len(msg)-32):
		if r := c.borrowed[le.Uint64(msg)]; r != nil {
			split := 32 + le.Uint64(msg[24:])
			r.granted(le.Uint64(msg[8:]), int(le.Uint64(msg[16:])), msg[32:split], msg[split:])
		}
	case kind == revokeLease && len(msg) == 8:
		if r := c.borrowed[le.Uint64(msg)]; r != nil {
			r.revoke(btl.ErrKeyRevoked)
		}
	default:
		return fmt.Errorf("%w: control message %d of %d bytes", btl.ErrProtocol, kind, len(msg))
	}
	return nil
}

// failRemotes ends the operations that wait on a connection that is over.
func (c *conn) failRemotes() {
	for _, r := range c.borrowed {
		r.advance()
	}
	if c.peer == c.m.cfg.Self { // it carries the operations on imported memory too
		for _, r := range c.m.remotes.All() {
			if r.via == c {
				r.advance()
			}
		}
	}
}

// abandon returns the error for a request that UCX has left hanging.
func (c *conn) abandon(done btl.Completion) error {
	err := c.err
	// Until the worker is destroyed, a late reply could still fill a get's buffer.
	if op, ok := done.(*operation); ok && len(op.buf) > 0 && !c.m.closed {
		shm.Keep(op.buf)
		err = errors.Join(err, btl.ErrMemoryInUse)
	}
	return err
}

// endLeases gives this module's leases back and recalls the peers', so that neither side has to write memory off.
func (m *module) endLeases() {
	for _, r := range m.remotes.All() {
		r.revoke(btl.ErrClosed)
	}
	for _, r := range m.registrations.All() {
		if r.done == nil {
			r.recall()
		}
	}
	m.progressUntil(leaseTimeout, m.leasesEnded)
}

func (m *module) leasesEnded() bool {
	for _, r := range m.remotes.All() {
		if r.conn.err == nil {
			return false
		}
	}
	for _, c := range m.conns {
		if c.err == nil && len(c.leases) > 0 {
			return false
		}
	}
	return true
}
