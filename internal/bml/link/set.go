package link

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/topo"
)

// A Set holds the links of one transport, and drives those that have something waiting.
type Set struct {
	// OnMove, if not nil, is called whenever something that was waiting has moved on.
	OnMove func()
	// Endpoints holds the tables that the links share, and Devices the places of the transport's devices.
	Endpoints protocols.Endpoints
	Devices   topo.Devices

	wake  func()
	links map[btl.PeerID]*Link
	busy  []*Link
	armed bool
}

// NewSet returns a set that calls wake when, between Arm and Disarm, it needs to be pumped.
func NewSet(wake func()) *Set { return &Set{wake: wake, links: map[btl.PeerID]*Link{}} }

// maxMessage bounds a link's messages, whatever the transport allows, so that their lengths fit the backlog's headers.
const maxMessage = 1 << 20

// Configure fits the set to its transport. It is called before To.
func (s *Set) Configure(t protocols.Transport, devices topo.Devices) {
	t.Caps.MaxMessage = min(t.Caps.MaxMessage, maxMessage)
	s.Endpoints, s.Devices = protocols.Endpoints{Transport: t}, devices
}

// An Owner is embedded by the module that drives a Set. It lets SetOf find the set,
// and adds nothing to the module's exported API.
type Owner struct{ set *Set }

// Own returns the Owner of s.
func Own(s *Set) Owner { return Owner{s} }

func (o Owner) ownedSet() *Set { return o.set }

// A Module is a transport's module that embeds an Owner.
type Module interface{ ownedSet() *Set }

// SetOf returns the links of a module.
func SetOf(m Module) *Set { return m.ownedSet() }

// To returns the link to a peer, the same one each time. ep is the peer's endpoint.
func (s *Set) To(peer btl.PeerID, ep btl.Endpoint) *Link {
	l := s.links[peer]
	if l == nil {
		l = &Link{ep: ep, set: s, max: s.Endpoints.Caps.MaxMessage}
		l.pieces, _ = ep.(btl.PieceSender)
		l.striper, _ = ep.(optional.Striper)
		l.filler, _ = ep.(optional.Filler)
		l.lister, _ = ep.(optional.LaneLister)
		s.links[peer] = l
	}
	return l
}

func (s *Set) list(l *Link) {
	if !l.listed {
		l.listed = true
		s.busy = append(s.busy, l)
		if s.armed {
			s.wake()
		}
	}
}

// Pump gives the transports what they now have room for, and returns the number of messages moved.
func (s *Set) Pump() int {
	if len(s.busy) == 0 {
		return 0
	}
	return s.pump()
}

func (s *Set) pump() int {
	moved, kept := 0, 0
	// Completions may list more links, so the length is read anew each time.
	for i := 0; i < len(s.busy); i++ {
		l := s.busy[i]
		moved += l.pump()
		l.listed = l.waiting()
		if l.listed {
			s.busy[kept] = l
			kept++
		}
	}
	s.busy = s.busy[:kept]
	if moved > 0 && s.OnMove != nil {
		s.OnMove()
	}
	return moved
}

// Arm prepares for a time without pumping, and returns false if something could still be moved. What waits then is
// waiting for room, which the transport announces by itself.
func (s *Set) Arm() bool {
	s.armed = s.Pump() == 0
	return s.armed
}

// Disarm undoes Arm.
func (s *Set) Disarm() { s.armed = false }

// Failed returns a link that has already failed with cause.
func Failed(cause error) *Link {
	s := new(Set)
	s.Endpoints.Caps.MaxMessage = btl.MinMessage
	return &Link{set: s, max: btl.MinMessage, err: cause}
}
