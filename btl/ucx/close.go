//go:build ucx && cgo && linux

package ucx

import (
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

// requestTimeout bounds each of Close's two waits for requests.
const requestTimeout = 200 * time.Millisecond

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
	m.closeMemory()
	m.worker.close()
	for _, b := range m.spareBatches {
		release(b)
	}
	m.spareBatches, m.dirty = nil, nil
	return err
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
