//go:build ucx && cgo && linux

package ucx

import (
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Without an RDMA device, UCX writes wherever a key points, whether or not the memory is still registered. So the
// key that peers hold only names a registration, and they lease UCX's own key before their first access. The memory
// is safe to reuse only once every lease has been given back. That holds even for a peer that has been given up: it
// may still be alive or have puts on their way, and UCX serves those after their endpoint has closed.

const keySize = 8

type registration struct {
	m     *module
	id    uint64
	key   [keySize]byte
	bytes []byte
	pin   runtime.Pinner
	// handle is 0 for empty memory, and once unmapped.
	handle memHandle
	rkey   []byte
	leases map[lease]struct{}
	// done is nil until Revoke. err says that a lease has ended without being given back.
	done btl.Completion
	err  error
}

type lease struct {
	conn *conn
	id   uint64
}

func (m *module) Register(mem btl.Memory) (btl.Registration, error) {
	if err := mem.Kind.Check(); err != nil {
		return nil, err
	}
	if m.closed {
		return nil, btl.ErrClosed
	}
	r := m.spareRegistrations.Get()
	r.m, r.bytes, r.rkey, r.done, r.err = m, mem.Bytes, r.rkey[:0], nil, nil
	if len(r.bytes) > 0 {
		r.pin.Pin(&r.bytes[0])
		var err error
		if r.handle, r.rkey, err = m.worker.mapMemory(r.bytes, r.rkey); err != nil {
			r.pin.Unpin()
			return nil, err
		}
	}
	r.id = m.registrations.Add(r)
	le.PutUint64(r.key[:], r.id)
	return r, nil
}

func (r *registration) Key() []byte { return r.key[:] }

func (r *registration) Close() { r.Revoke(ignored{}) }

func (r *registration) Revoke(done btl.Completion) {
	r.done = done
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
	r.unmap()
	done, err := r.done, r.err
	r.done = nil
	r.m.spareRegistrations.Put(r)
	done.Complete(err)
}

func (r *registration) unmap() {
	r.m.registrations.Remove(r.id)
	if r.handle != 0 {
		r.m.worker.unmap(r.handle)
		invalidateCache(r.bytes)
		r.pin.Unpin()
	}
	r.handle, r.bytes = 0, nil
}

// lend answers a peer's request for a lease.
func (c *conn) lend(id, registrationID uint64, export bool) {
	r, ok := c.m.registrations.Get(registrationID)
	if !ok || r.done != nil || c.leases[id] != nil || c.err != nil || c.m.closed {
		c.control(revokeLease, id)
		return
	}
	if r.leases == nil {
		r.leases = map[lease]struct{}{}
	}
	c.leases[id], r.leases[lease{c, id}] = r, struct{}{}
	keys := r.rkey
	if export && c.m.exports && r.handle != 0 {
		keys = slices.Concat(keys, r.handle.export())
	}
	c.controlWith(grantLease, keys, id, raw.Address(r.bytes), uint64(len(r.bytes)), uint64(len(r.rkey)))
}

// writeOffLeases ends the leases that the peer can no longer give back.
func (c *conn) writeOffLeases() {
	for id, r := range c.leases {
		r.err = btl.ErrMemoryInUse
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
