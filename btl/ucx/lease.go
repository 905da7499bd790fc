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
	// askLease carries the lease's id and the registration's. The other messages about a lease start with its id too.
	askLease = firstLeaseControl + iota
	// grantLease adds the region's address and size, and UCX's key.
	grantLease
	// revokeLease refuses a lease, or asks for it back.
	revokeLease
	returnLease
)

// The id of a lease is even if the borrower has asked for it, and odd if the owner has offered it unasked.
func askedLease(remote uint64) uint64         { return remote << 1 }
func offeredLease(registration uint64) uint64 { return registration<<1 | 1 }

// leasing is the part of a connection that concerns memory.
type leasing struct {
	// leases holds the registrations that the peer may touch, by the ids of the leases.
	leases map[uint64]*registration
	// borrowed holds the remotes that have a lease from the peer or wait for one, by its id.
	borrowed map[uint64]*remote
	// route is nil until it is needed.
	route *route
}

func newLeasing() leasing {
	return leasing{leases: map[uint64]*registration{}, borrowed: map[uint64]*remote{}}
}

func (c *conn) handleLease(kind control, msg []byte) error {
	switch {
	case kind == askLease && len(msg) == 16:
		c.lend(le.Uint64(msg), le.Uint64(msg[8:]))
	case kind == returnLease && len(msg) == 8:
		c.endLease(le.Uint64(msg))
	case kind == grantLease && len(msg) >= 24:
		id := le.Uint64(msg)
		if id&1 != 0 && c.borrowed[id] == nil && c.err == nil {
			c.takeOffer(id)
		}
		if r := c.borrowed[id]; r != nil {
			r.granted(le.Uint64(msg[8:]), int(le.Uint64(msg[16:])), msg[24:])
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
}

// abandon returns the error for a request that UCX has left hanging.
func (c *conn) abandon(done btl.Completion) error {
	err := c.err
	// Until the worker is destroyed, a late reply could still fill a get's buffer. Nothing reads a put's once its
	// endpoint has closed.
	if op, ok := done.(*operation); ok && op.kind == get && !c.m.closed {
		shm.Keep(op.buf)
		if op.bounce != nil {
			shm.Keep(op.bounce)
		}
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
