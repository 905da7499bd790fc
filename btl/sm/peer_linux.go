package sm

import (
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
)

// A peer is a neighbour that has called this module, or that it has called.
type peer struct {
	// The goroutines that watch the sockets use only these four fields.
	id btl.PeerID
	// seat is the peer's place in this module's segment.
	seat int
	bell doorbell
	// rang says that an event for its doorbell is waiting.
	rang atomic.Bool

	// view is the peer's segment, from its greeting until it is gone.
	view view
	in   inbound
	out  *endpoint
	standing
	// letters counts its blocks that have been taken from a queue and not yet returned.
	letters int
	// queues says that it has begun to use the inbound queue.
	queues bool
	// Nothing more is delivered from a peer that is lost. One that is also gone touches no shared memory any more.
	lost, gone bool
}

// meet returns a peer, and gives it a seat if it is new. It is safe from any goroutine.
func (m *module) meet(id btl.PeerID) (*peer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[id]; p != nil {
		return p, nil
	}
	p := &peer{id: id, seat: len(m.peers)}
	if p.seat == maxSeats {
		return nil, fmt.Errorf("this process shares memory with %d others already", maxSeats)
	}
	if err := m.segment.File.Truncate(areaAt(p.seat + 1)); err != nil {
		return nil, fmt.Errorf("extend shared memory: %w", err)
	}
	m.peers[id] = p
	return p, nil
}

// An event is news from a socket: a peer's segment, its loss, or else its doorbell. Without a peer, it is this module's loss.
type event struct {
	peer *peer
	view view
	lost error
	gone bool
}

// report passes an event to the next Poll. It is safe from any goroutine.
func (m *module) report(e event) {
	m.mu.Lock()
	m.events = append(m.events, e)
	m.hasEvents.Store(true)
	m.mu.Unlock()
	m.cfg.Wake()
}

func (m *module) handleEvents() (count int) {
	m.mu.Lock()
	events := m.events
	m.events = m.handled[:0]
	m.hasEvents.Store(false)
	m.mu.Unlock()
	for _, e := range events {
		switch {
		case e.peer == nil:
			m.fail(e.lost)
			count++
		case e.view.mapped():
			count += m.adopt(e.peer, e.view) + 1
		case e.lost != nil:
			m.lose(e.peer, e.lost, e.gone)
			count++
		default:
			count += m.attend(e.peer)
		}
	}
	m.handled = events
	return count + m.endRevocations() + m.continueGet()
}

// adopt lets a peer use the queue. Its segment comes twice if the two have called each other at the same time.
func (m *module) adopt(p *peer, v view) int {
	if p.view.mapped() || p.lost {
		v.unmap()
		return 0
	}
	p.view = v
	p.in = inbound{reader: reader{ring: newRing(v.area.ring(), v.seat)}, peer: p, id: p.id}
	if missing := p.seat + 1 - len(m.seats); missing > 0 {
		m.seats = append(m.seats, make([]*peer, missing)...)
	}
	m.seats[p.seat] = p
	v.seat.admitted.Store(uint32(p.seat) + 1)
	return m.receiveEarly(p)
}

// attend looks for the things that a peer announces by its doorbell alone.
func (m *module) attend(p *peer) (count int) {
	p.rang.Store(false)
	if ep := p.out; ep != nil && ep.onRing && ep.own.seat.grant.Load() == recalled {
		ep.leaveRing()
		count++
	}
	if p.view.mapped() {
		count += m.receiveEarly(p)
	}
	return count
}

// lose reports a peer as lost, after the messages that have arrived from it. If it is gone, it frees what the two shared.
// Otherwise the peer may still link its blocks into the queue, and read those of this module.
func (m *module) lose(p *peer, cause error, gone bool) {
	if p.view.mapped() {
		for len(m.letters) > 0 {
			m.receive()
		}
		for m.receive(); len(m.letters) > 0; {
			m.receive()
		}
		m.receiveEarly(p)
		m.emptyRing(p)
	}
	if gone && !p.gone {
		p.gone = true
		if p.view.mapped() {
			m.seats[p.seat] = nil
		}
		if p.out != nil {
			p.out.free()
		}
		p.view.unmap()
	}
	m.giveUp(p, cause)
}

func (m *module) giveUp(p *peer, cause error) {
	if !p.lost {
		p.lost = true
		m.endGrant(p)
		m.cfg.Fail(p.id, cause)
	}
}

// fail reports that the module cannot go on.
func (m *module) fail(cause error) {
	m.failed = true
	m.cfg.Fail(m.cfg.Self, cause)
}
