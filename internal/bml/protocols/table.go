package protocols

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// The headers that share a message with its data.
const (
	// EnvelopeSize is that of a tagged message.
	EnvelopeSize = 28
	// ReplySize is that of the reply to an emulated operation.
	ReplySize = 24
)

// MaxShortGet bounds the data that the reply to an emulated get carries itself. Replies are copied when they have to wait,
// so this also bounds the memory that a flood of gets can take.
const MaxShortGet = btl.MinMessage - ReplySize

// A Transport is what all endpoints of a module have in common.
type Transport struct {
	// Caps are the module's own, without emulation.
	Caps btl.Caps
	// SingleCopy says that the module is an optional.SingleCopier, and may use it.
	SingleCopy bool
	Forced     Protocol
}

// Memory is what a table needs to know of the two ends of a transfer. Its zero value suits a message between host
// memory of which nothing is known.
type Memory struct {
	// Kind is, for a message, that of the buffer at this end. Each end chooses by its own.
	Kind btl.MemoryKind
	// Put and Get say what the transport's own registration of the peer's memory offers. Reversible says that the local
	// buffer may be registered, for the peer to do the opposite operation.
	Put, Get, Reversible bool
	// Local and Remote stand for the system devices of the memory at each end: they are its distances to the devices there.
	Local, Remote btl.Distances
}

// A Table holds the protocols of one configuration. It never changes.
type Table struct {
	Endpoint *Endpoint
	Memory   Memory

	// MaxEager and ShortPut bound the sizes of the two fast paths, which look at nothing else.
	MaxEager, ShortPut int
	// Rendezvous is for a message that is not eager, whether for its size or for lack of credit. Fallback is for one whose
	// receiver does not get it after all.
	Rendezvous, Fallback BySize
	Put, Get             BySize
	// Lanes are those that a pipeline may use.
	Lanes optional.LaneSet
}

func newTable(e *Endpoint, m Memory) *Table {
	caps := e.Caps
	t := &Table{Endpoint: e, Memory: m, MaxEager: caps.MaxMessage - EnvelopeSize, Lanes: nearLanes(e.Lanes, m)}
	maxPut, maxGet := cmp.Or(caps.MaxPut, math.MaxInt), cmp.Or(caps.MaxGet, math.MaxInt)
	t.ShortPut = caps.MaxMessage - btl.PieceHeader
	if m.Put {
		t.ShortPut = min(caps.ShortPut, maxPut)
	}
	ends := []int{0, t.MaxEager, t.ShortPut, MaxShortGet, caps.DirectFrom - 1, maxPut, maxGet}

	// pays reports whether one of the transport's operations repays a registration that is made just for it.
	pays := func(op btl.Support, limit, size int) bool {
		return op == btl.Native && caps.DirectFrom > 0 && caps.DirectFrom <= size && size <= limit
	}
	t.Fallback = tabulate(func(size int) Protocol {
		if size > 0 && (e.Forced == Put || e.Forced == Auto && pays(caps.Put, maxPut, size)) {
			return Put
		}
		return Pipeline
	}, ends...)
	t.Rendezvous = tabulate(func(size int) Protocol {
		switch {
		case size > 0 && (e.Forced == Get || e.Forced == Auto && pays(caps.Get, maxGet, size)):
			return Get
		case e.Forced == Auto && e.SingleCopy && size > t.MaxEager:
			return Timed
		}
		return t.Fallback.For(size)
	}, ends...)
	if m.Kind != btl.HostMemory {
		// Only the transport's own operations can be given a device's address.
		direct := func(p Protocol, op btl.Support, limit, size int) bool {
			forced := e.Forced == p && op == btl.Native && 0 < size && size <= limit
			return caps.Kinds.Has(m.Kind) && (forced || e.Forced == Auto && pays(op, limit, size))
		}
		t.Fallback = tabulate(func(size int) Protocol {
			if size > caps.ShortPut && direct(Put, caps.Put, maxPut, size) {
				return Put
			}
			return Staged
		}, append(ends, caps.ShortPut)...)
		t.Rendezvous = tabulate(func(size int) Protocol {
			if direct(Get, caps.Get, maxGet, size) {
				return Get
			}
			return t.Fallback.For(size)
		}, append(ends, caps.ShortPut)...)
	}
	t.Put = tabulate(func(size int) Protocol {
		switch {
		case size <= t.ShortPut && t.ShortPut > 0:
			return Short
		case m.Put && size <= maxPut:
			return Put
		case !m.Put && m.Reversible && pays(caps.Get, maxGet, size):
			return Get
		}
		return Pipeline
	}, ends...)
	t.Get = tabulate(func(size int) Protocol {
		switch {
		case m.Get && size <= maxGet:
			return Get
		case size <= MaxShortGet:
			return Short
		case !m.Get && m.Reversible && pays(caps.Put, maxPut, size):
			return Put
		}
		return Pipeline
	}, ends...)
	return t
}

// Send returns the protocols of a tagged message for which there is credit.
func (t *Table) Send() BySize {
	b := BySize{{t.MaxEager, Eager}}
	for _, r := range t.Rendezvous {
		if r.Max > t.MaxEager {
			b = append(b, r)
		}
	}
	return b
}

// String describes the table in a line for each operation and for each lane.
func (t *Table) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v memory\nsend: %v\nput: %v\nget: %v\n", t.Memory.Kind, t.Send(), t.Put, t.Get)
	for i, lane := range t.Endpoint.Lanes {
		speed, use := "unknown speed", "allowed"
		if lane.Bandwidth > 0 {
			speed = fmt.Sprintf("about %.3g Gbit/s", lane.Bandwidth*8/1e9)
		}
		if t.Lanes>>i&1 == 0 {
			use = "left out"
		}
		fmt.Fprintf(&b, "lane %s: %s, %v here, %v there: %s\n", lane.Name, speed, t.Memory.Local.To(lane.Local), t.Memory.Remote.To(lane.Remote), use)
	}
	return b.String()
}
