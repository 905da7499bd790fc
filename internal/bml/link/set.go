package link

import "github.com/gorun-hpc/mpi/btl"

// A Set makes links and drives those that have something waiting.
type Set struct {
	wake  func()
	busy  []*Link
	armed bool
}

// NewSet returns a set that calls wake when, between Arm and Disarm, it needs to be pumped.
func NewSet(wake func()) *Set { return &Set{wake: wake} }

// New returns a link over ep, whose messages hold at most maxMessage bytes.
func (s *Set) New(ep btl.Endpoint, maxMessage int) *Link {
	pieces, _ := ep.(btl.PieceSender)
	return &Link{ep: ep, pieces: pieces, set: s, max: min(maxMessage, 1<<20)}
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
		moved += l.pumpMessages()
		moved += l.pumpTransfers()
		l.listed = !l.Idle() || l.transfers.Len() > 0
		if l.listed {
			s.busy[kept] = l
			kept++
		}
	}
	s.busy = s.busy[:kept]
	return moved
}

// Arm reports whether all that waits is waiting for a transport, which will then ask for a poll.
func (s *Set) Arm() bool {
	s.armed = s.Pump() == 0
	return s.armed
}

// Disarm undoes Arm.
func (s *Set) Disarm() { s.armed = false }

// Failed returns a link that has already failed with cause.
func Failed(cause error) *Link { return &Link{max: btl.MinMessage, err: cause} }
