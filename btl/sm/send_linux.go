package sm

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

type endpoint struct {
	writer
	shm.StoreChoice
	m       *module
	bell    doorbell
	starved bool
	// unpushed says that the endpoint is on the module's list of that name.
	unpushed bool
}

// A ring is lengthened when a message of at least bulk bytes reaches its end. maxLongRings bounds the memory that
// this costs a process.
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
		// Page faults would make the whole next lap look slow to those who time it. The call needs Linux 5.14.
		_ = unix.Madvise(ep.segment, unix.MADV_POPULATE_WRITE)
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
		m.cfg.Wake() // the module has to be armed again, now with this endpoint too
	}
}

func (ep *endpoint) Commit(tag btl.Tag) {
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

func (ep *endpoint) wakeReceiver() {
	if claim(ep.receiverAsleep) {
		ep.bell.ring()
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
		ep.wakeReceiver()
	}
	m.unpushed = m.unpushed[:0]
}
