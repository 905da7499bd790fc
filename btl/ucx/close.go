//go:build ucx && cgo && linux

package ucx

import (
	"math"
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

// Close stops waiting for its last messages to arrive once none has for flushTimeout.
var flushTimeout = 2 * time.Second

// hangUpTimeout bounds the wait for UCX to close the endpoints, which needs no peer.
const hangUpTimeout = 200 * time.Millisecond

// maxStep is the most that one poll counts towards a timeout. A longer one means that this process has stood still.
const maxStep = 100 * time.Millisecond

func (m *module) Close() error {
	m.Disarm()
	m.closed = true
	err := m.gate.Close()
	m.stopWatching()
	m.endLeases()
	m.sayGoodbye()
	for _, c := range m.conns {
		c.hangUp(btl.ErrClosed)
	}
	m.progressUntil(hangUpTimeout, m.idle)
	for _, c := range m.conns {
		c.writeOffLeases()
		c.dropRequests()
	}
	m.closeMemory()
	m.worker.close()
	m.stopWatchdog()
	for _, b := range m.spareBatches {
		release(b)
	}
	m.spareBatches, m.dirty = nil, nil
	return err
}

// sayGoodbye tells all peers at once that this module closes, and waits until that and all before it have arrived.
// That UCX has finished a send means only that it has copied it. A peer that says goodbye itself is not waited for,
// since it may be gone before it could acknowledge anything.
func (m *module) sayGoodbye() {
	var waiting []*conn
	for _, c := range m.conns {
		if c.foreign == nil {
			c.control(goodbye)
		}
		if c.ep != 0 && c.err == nil {
			id := m.begin(c, ignored{}) // it is awaited by the count of requests
			m.started(id, m.worker.flush(c.ep, id))
			waiting = append(waiting, c)
		}
	}
	done := func() bool {
		for len(waiting) > 0 && (waiting[0].err != nil || waiting[0].requests == 0) {
			waiting = waiting[1:]
		}
		return len(waiting) == 0
	}
	for before := math.MaxInt; !done() && m.requests.Len() < before; {
		before = m.requests.Len()
		m.progressUntil(flushTimeout, func() bool { return done() || m.requests.Len() < before })
	}
}

func (m *module) idle() bool { return m.requests.Len() == 0 }

// progressUntil makes progress until done, or for as long as the limit while this process runs.
func (m *module) progressUntil(limit time.Duration, done func() bool) {
	for last := time.Now(); !done() && limit > 0; {
		if m.progress() == 0 {
			time.Sleep(minRecheck)
		}
		now := time.Now()
		limit, last = limit-min(now.Sub(last), maxStep), now
	}
}
