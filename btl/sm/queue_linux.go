package sm

import (
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A queue is a list of blocks, which lie in their senders' segments. It names the latest, and each block the one before.
// The receiver takes the whole list at once. A queue is never full, and never half changed.
type queue struct{ latest atomic.Uint32 }

// A reference names a block: its sender's seat at the receiver, plus 1, and then its first unit. Zero names none.
type reference uint32

func refer(admitted uint32, first uint16) reference { return reference(admitted<<16 | uint32(first)) }

func (r reference) seat() int     { return int(r>>16) - 1 }
func (r reference) first() uint16 { return uint16(r) }

// A blockHeader precedes a queued message.
type blockHeader struct {
	previous reference
	length   uint16
	tag      btl.Tag
	// entersRing is 1 if the sender's next message is in its ring.
	entersRing uint8
}

// push adds a block, and reports whether the queue was empty.
func (q *queue) push(r reference, h *blockHeader) bool {
	for {
		previous := q.latest.Load()
		h.previous = reference(previous)
		if q.latest.CompareAndSwap(previous, uint32(r)) {
			return previous == 0
		}
	}
}

func (q *queue) empty() bool { return q.latest.Load() == 0 }

func (q *queue) take() reference { return reference(q.latest.Swap(0)) }

// A letter is a block that has been taken from a queue.
type letter struct {
	from  *peer
	block []byte
}

var errBrokenQueue = fmt.Errorf("%w: a shared-memory queue is damaged", btl.ErrProtocol)

// follow appends the blocks of a list, latest first. sender returns the peer in a seat, or nil.
func follow(letters []letter, r reference, sender func(seat int) *peer) ([]letter, error) {
	for r != 0 {
		p := sender(r.seat())
		if p == nil {
			return nil, errBrokenQueue
		}
		block := p.view.block(r.first())
		if p.letters++; block == nil || p.letters > 2*maxHeld { // which also ends a list that loops
			return nil, errBrokenQueue
		}
		raw.PrefetchForWrite(raw.BytesOf(p.view.seat)) // for the receipt
		letters, r = append(letters, letter{p, block}), raw.At[blockHeader](block).previous
	}
	return letters, nil
}

func (m *module) seated(seat int) *peer {
	if uint(seat) < uint(len(m.seats)) {
		return m.seats[seat]
	}
	return nil
}

// receive delivers what has been taken from the queue, or else what is in it now. It stops early once that has caused
// much copying.
func (m *module) receive() (count int) {
	if len(m.letters) == 0 && !m.inbox.queue.empty() {
		var err error
		if m.letters, err = follow(m.letters, m.inbox.queue.take(), m.seated); err != nil {
			m.fail(err)
			return 1
		}
	}
	for len(m.letters) > 0 {
		l := m.letters[len(m.letters)-1]
		m.letters = m.letters[:len(m.letters)-1]
		// What its sender has sent in other ways comes first.
		if !l.from.queues {
			l.from.queues = true
			count += m.receiveEarly(l.from)
		}
		count += m.emptyRing(l.from) + 1
		m.deliver(l)
		if m.memory.copied >= copyBudget {
			m.memory.copied = 0
			break
		}
	}
	return count
}

// receiveEarly delivers what a peer has sent before it could use the queue.
func (m *module) receiveEarly(p *peer) int {
	if p.view.seat.early.empty() {
		return 0
	}
	letters, err := follow(nil, p.view.seat.early.take(), func(int) *peer { return p })
	if err != nil {
		m.giveUp(p, err)
		return 1
	}
	for i := len(letters) - 1; i >= 0; i-- {
		m.deliver(letters[i])
	}
	return len(letters)
}

// deliver passes a message on, unless its sender has been given up, and returns the block.
func (m *module) deliver(l letter) {
	p := l.from
	if !p.lost && !m.failed {
		if err := m.read(p, l.block); err != nil {
			m.giveUp(p, err)
		}
	}
	p.letters--
	p.view.seat.consumed.Add(1)
	if claim(&p.view.seat.senderAsleep) {
		p.bell.ring()
	}
}

func (m *module) read(p *peer, block []byte) error {
	h := *raw.At[blockHeader](block)
	n := int(h.length)
	if n > maxMessage || headerSize+n > len(block) {
		return errLength(n)
	}
	if n > line-headerSize {
		raw.Prefetch(block[line:min(headerSize+n, readAhead)])
	}
	if err := m.cfg.Router.Deliver(p.id, h.tag, block[headerSize:][:n:n]); err != nil {
		return err
	}
	if h.entersRing != 0 {
		return m.watchRing(p)
	}
	m.countQueued(p)
	return nil
}
