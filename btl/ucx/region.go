//go:build ucx && cgo && linux

package ucx

import (
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A device fails the connection of a peer that uses a key after its registration has ended, and lets it in as long as
// the registration is cached. Without a device, UCX writes wherever a key points. So the key that peers hold only names
// a registration, and they lease UCX's own key. The memory is safe to reuse once every lease has been given back.

// A key has the registration's id, and after that the kind of the memory unless it is the host's.
const keySize = 8

type registration struct {
	m      *module
	id     uint64
	key    []byte
	bytes  []byte
	pinner runtime.Pinner
	// hold is none for empty memory, and once unmapped.
	hold   hold
	leases map[lease]struct{}
	// done is nil until Revoke, and then gets err. lost says that a lease has ended without being given back.
	done btl.Completion
	err  error
	lost bool
}

type lease struct {
	conn *conn
	id   uint64
}

func (m *module) Register(mem btl.Memory) (btl.Registration, error) {
	if err := mem.Kind.Check(); err != nil && !m.kinds.Has(mem.Kind) {
		return nil, err
	}
	if m.closed {
		return nil, btl.ErrClosed
	}
	borrower, err := m.borrower(mem)
	if err != nil {
		return nil, err
	}
	var h hold
	switch {
	case len(mem.Bytes) == 0:
	case mem.Kind != btl.HostMemory:
		h, err = m.pins.makeOnDevice(mem.Bytes, mem.Kind)
	case borrower != nil:
		h, err = m.pins.acquire(mem.Bytes)
	default:
		h, err = m.pins.make(mem.Bytes)
	}
	if err != nil {
		return nil, err
	}
	r := m.spareRegistrations.Get()
	r.m, r.bytes, r.hold, r.done, r.err, r.lost = m, mem.Bytes, h, nil, nil, false
	if h.pin != nil {
		r.pinner.Pin(&r.bytes[0])
	}
	r.id = m.registrations.Add(r)
	r.key = le.AppendUint64(r.key[:0], r.id)
	if mem.Kind != btl.HostMemory {
		r.key = append(r.key, byte(mem.Kind))
	}
	if borrower != nil && borrower.err == nil && borrower.fenced() {
		borrower.grant(offeredLease(r.id), r)
	}
	return r, nil
}

// borrower returns the connection to the peer that memory is for, if there is one. It fails if a registration would be
// of no use.
func (m *module) borrower(mem btl.Memory) (*conn, error) {
	if !m.atBest.put {
		return nil, btl.ErrUnreachable
	}
	if mem.For == nil {
		return nil, nil
	}
	c, err := m.connect(*mem.For)
	if err == nil && (c.foreign != nil || !c.native().put || !c.reaches(mem.Kind)) {
		return nil, btl.ErrUnreachable
	}
	return c, err
}

func (r *registration) Key() []byte { return r.key }

func (r *registration) Close() { r.Revoke(ignored{}) }

func (r *registration) Revoke(done btl.Completion) {
	r.done = done
	r.m.pins.disown(r.hold)
	r.recall()
	r.retire()
}

func (r *registration) recall() {
	for l := range r.leases {
		l.conn.control(revokeLease, l.id)
	}
}

// retire frees a registration that its owner and every peer are done with.
func (r *registration) retire() {
	if r.done == nil || len(r.leases) > 0 {
		return
	}
	if p := r.hold.pin; r.lost && r.err == nil && p != nil && p.users > 1 {
		// The lost peer's key works until the pin's other users are done too.
		p.ended = append(p.ended, r.retire)
		r.releasePin()
		return
	}
	r.unmap()
	done, err := r.done, r.err
	r.done = nil
	r.m.spareRegistrations.Put(r)
	done.Complete(err)
}

func (r *registration) unmap() {
	r.m.registrations.Remove(r.id)
	r.releasePin()
	r.pinner.Unpin()
	r.bytes = nil
}

// releasePin may complete other registrations.
func (r *registration) releasePin() {
	h := r.hold
	r.hold = hold{}
	r.m.pins.release(h)
}

// lend answers a peer's request for a lease.
func (c *conn) lend(id, registrationID uint64) {
	r, ok := c.m.registrations.Get(registrationID)
	if !ok || r.done != nil || c.leases[id] != nil || c.err != nil || c.m.closed {
		c.control(revokeLease, id)
		return
	}
	c.findRoute() // for fenced, which is asked when the endpoint has gone
	c.grant(id, r)
}

func (c *conn) grant(id uint64, r *registration) {
	if r.leases == nil {
		r.leases = map[lease]struct{}{}
	}
	c.leases[id], r.leases[lease{c, id}] = r, struct{}{}
	var rkey []byte
	if r.hold.pin != nil {
		rkey = r.hold.rkey
	}
	c.controlWith(grantLease, rkey, id, raw.Address(r.bytes), uint64(len(r.bytes)))
}

// fenced reports whether the peer reaches this process's memory only through a device, which the end of a pin stops.
// In software nothing does: UCX serves a put even after its endpoint has closed.
func (c *conn) fenced() bool { return !c.m.softwareRMA && c.route != nil && c.route.put }

// writeOffLeases ends the leases that the peer can no longer give back. It may still be alive, or have puts on their way.
func (c *conn) writeOffLeases() {
	for id, r := range c.leases {
		if r.hold.pin != nil {
			c.m.pins.forget(r.hold.pin)
		}
		r.lost = true
		if !c.fenced() {
			r.err = btl.ErrMemoryInUse
		}
		c.endLease(id)
	}
}

func (c *conn) endLease(id uint64) {
	r := c.leases[id]
	if r == nil {
		return
	}
	delete(c.leases, id)
	delete(r.leases, lease{c, id})
	r.retire()
}
