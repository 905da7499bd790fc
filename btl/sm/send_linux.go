package sm

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// An endpoint sends through its ring while it has one, and otherwise through the receiver's queue.
type endpoint struct {
	writer
	// receiverAsleep is in the receiver's inbox, once a message has gone to its queue.
	receiverAsleep *atomic.Uint32
	m              *module
	onRing         bool
	starved        bool
	// unpushed says that the endpoint is on the module's list of that name.
	unpushed bool
	shm.StoreChoice

	peer *peer
	// own is this module's segment, as the receiver sees it.
	own view
	poster
	// queuedAtWrap is the outbox's count of bytes when the ring began its lap.
	queuedAtWrap uint64
}

func (m *module) newEndpoint(p *peer) (*endpoint, error) {
	a, err := shm.MapAt(m.segment.File, areaAt(p.seat), areaSize)
	if err != nil {
		return nil, err
	}
	own := view{m.segment.Bytes, a, common(m.segment.Bytes).seat(p.seat)}
	return &endpoint{writer: writer{ring: newRing(own.area.ring(), own.seat)}, m: m, peer: p, own: own}, nil
}

// A ring is lengthened when a message of at least bulk bytes reaches its end, unless more has gone through the outbox
// during that lap than through the ring. maxLongRings bounds the memory that this costs a process.
const (
	bulk         = 2 << 10
	maxLongRings = 4
)

func (ep *endpoint) Reserve(n int) []byte {
	if b := ep.tryReserve(n); b != nil {
		return b
	}
	var b []byte
	switch {
	case ep.onRing:
		b = ep.reserveInRing(n)
	case ep.peer.gone:
		return make([]byte, n)
	default:
		b = ep.reserveBlock(n)
	}
	if (b == nil) != ep.starved {
		ep.setStarved(b == nil)
	}
	return b
}

func (ep *endpoint) reserveInRing(n int) []byte {
	if !ep.wraps(n) {
		return ep.reserve(n)
	}
	m := ep.m
	if n >= bulk && ep.lap < ringSize && m.longRings < maxLongRings && m.outbox.sent-ep.queuedAtWrap < shortLap {
		ep.lap = ringSize
		m.longRings++
		// Page faults would make the whole next lap look slow to those who time it. The call needs Linux 5.14.
		_ = unix.Madvise(ep.data[:], unix.MADV_POPULATE_WRITE)
	}
	b := ep.reserve(n)
	if b != nil {
		ep.queuedAtWrap = m.outbox.sent
	}
	return b
}

func (ep *endpoint) setStarved(starved bool) {
	m := ep.m
	ep.starved = starved
	if !starved {
		m.starved = slices.DeleteFunc(m.starved, func(other *endpoint) bool { return other == ep })
		return
	}
	ep.end = 0 // so that the next Reserve comes here again
	m.starved = append(m.starved, ep)
	if m.armed {
		m.cfg.Wake() // the module has to be armed again, now with this endpoint too
	}
}

// hasMoreRoom reports whether the receiver has returned anything since Reserve last looked.
func (ep *endpoint) hasMoreRoom() bool {
	if ep.onRing {
		return ep.writer.hasMoreRoom()
	}
	return ep.own.seat.consumed.Load() != ep.seen
}

func (ep *endpoint) Commit(tag btl.Tag) {
	if !ep.onRing {
		ep.post(tag)
		return
	}
	size := slotSize(ep.reserved)
	ep.guard(size)
	ep.publish(uint32(tag)<<24|uint32(ep.reserved), size)
	if ep.receiverAsleep.Load() != 0 {
		ep.wakeReceiver()
	}
	// Prefetching takes the next cache lines from the receiver's core now, so that the next message of a burst, or of a
	// series of large ones, does not wait for them.
	if n := ep.reserved; n <= maxPrefetch && (n >= 4*line || ep.unpushed) {
		ep.prefetch()
	}
	if !ep.unpushed {
		ep.unpushed, ep.m.unpushed = true, append(ep.m.unpushed, ep)
	}
}

// wakeReceiver rings before it spares other senders the trouble, because it may be stopped between the two.
func (ep *endpoint) wakeReceiver() {
	if sleep := ep.receiverAsleep.Load(); sleep != 0 {
		ep.peer.bell.ring()
		ep.receiverAsleep.CompareAndSwap(sleep, 0)
	}
}

// Push wakes the receivers that fell asleep just as a message came. Commit has no fence, so the CPU may check the
// receiver's flag there before the message is visible. One fence here covers a whole burst.
func (m *module) Push() {
	if len(m.unpushed) == 0 {
		return
	}
	raw.Fence()
	for _, ep := range m.unpushed {
		ep.unpushed = false
		if ep.receiverAsleep.Load() != 0 {
			ep.wakeReceiver()
		}
	}
	m.unpushed = m.unpushed[:0]
}

func (ep *endpoint) enterRing() {
	ep.onRing, ep.queuedAtWrap = true, ep.m.outbox.sent
	ep.begin()
}

// leaveRing answers a recall.
func (ep *endpoint) leaveRing() {
	ep.leave()
	raw.Fence()
	ep.wakeReceiver()
	ep.offRing()
}

func (ep *endpoint) offRing() {
	if ep.lap == ringSize {
		ep.m.longRings--
	}
	ep.onRing, ep.lap, ep.end = false, 0, 0
	ep.setStarved(false)
}

// free takes back what a receiver held that is gone. The endpoint drops all later messages.
func (ep *endpoint) free() {
	ep.offRing()
	ep.reclaim(ep.posted)
	ep.m.unpushed = without(ep.m.unpushed, ep)
	shm.Discard(ep.own.area)
}
