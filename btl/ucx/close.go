//go:build ucx && cgo && linux

package ucx

import (
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

const (
	// leaseTimeout bounds Close's wait for leases, and requestTimeout each of its two waits for requests.
	leaseTimeout   = time.Second
	requestTimeout = 200 * time.Millisecond
)

func (m *module) Close() error {
	m.Disarm()
	m.closed = true
	err := m.gate.Close()
	m.endLeases()
	// Over shared memory, nothing else would tell a peer before this process exits.
	for _, c := range m.conns {
		c.discarding = true
		if c.foreign == nil {
			c.control(goodbye)
		}
	}
	m.progressUntil(requestTimeout, m.idle)
	for _, c := range m.conns {
		c.hangUp(btl.ErrClosed)
	}
	m.progressUntil(requestTimeout, m.idle)
	for _, c := range m.conns {
		c.writeOffLeases()
		c.dropRequests()
	}
	for _, r := range m.registrations.All() {
		r.unmap()
	}
	m.worker.close()
	for _, b := range m.spareBatches {
		release(b)
	}
	m.spareBatches, m.dirty = nil, nil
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

func (m *module) idle() bool { return m.requests.Len() == 0 }

// progressUntil makes progress until done, or the time is up.
func (m *module) progressUntil(limit time.Duration, done func() bool) {
	for deadline := time.Now().Add(limit); !done() && time.Now().Before(deadline); {
		if m.progress() == 0 {
			time.Sleep(minRecheck)
		}
	}
}
