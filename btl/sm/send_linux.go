package sm

import (
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

type endpoint struct {
	writer
	m       *module
	bell    doorbell
	starved bool
	// unpushed says that the endpoint is on the module's list of that name.
	unpushed bool
}

// A ring is lengthened when a message of bulk bytes reaches its end. maxLongRings bounds what that costs a process.
const (
	bulk         = 2 << 10
	maxLongRings = 4
)

func (ep *endpoint) Reserve(n int) []byte {
	if b := ep.tryReserve(n); b != nil && !ep.starved {
		return b
	}
	if n >= bulk && ep.lap < ringSize && ep.m.longRings < maxLongRings && ep.wraps(n) {
		ep.lap = ringSize
		ep.m.longRings++
	}
	b := ep.reserve(n)
	if (b == nil) != ep.starved {
		ep.setStarved(b == nil)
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
	m.starved = append(m.starved, ep)
	if m.armed {
		m.cfg.Wake() // to be armed anew, with this endpoint
	}
}

func (ep *endpoint) Commit(tag btl.Tag) {
	size := slotSize(ep.reserved)
	ep.guard(size)
	ep.publish(uint32(tag)<<24|uint32(ep.reserved), size)
	if ep.receiverAsleep.Load() != 0 {
		ep.wakeReceiver()
	}
	// The next message of a burst, or of a series of large ones, would otherwise wait for the receiver to give up its lines.
	if n := ep.reserved; n <= maxPrefetch && (n >= 4*line || ep.unpushed) {
		ep.prefetch()
	}
	if !ep.unpushed {
		ep.unpushed, ep.m.unpushed = true, append(ep.m.unpushed, ep)
	}
}

func (ep *endpoint) wakeReceiver() {
	if claim(ep.receiverAsleep) {
		ep.bell.ring()
	}
}

// Push pays for the one fence that a burst needs. Without it, Commit's look at the receiver may pass its own message.
func (m *module) Push() {
	if len(m.unpushed) == 0 {
		return
	}
	raw.Fence()
	for _, ep := range m.unpushed {
		ep.unpushed = false
		ep.wakeReceiver()
	}
	m.unpushed = m.unpushed[:0]
}
