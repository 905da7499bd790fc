package sm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// The states of a seat's grant. The receiver offers a ring, and the sender takes it with its last queued message. After a
// recall, the sender marks the ring's end and goes back to the queue. An offer that was not taken is simply withdrawn.
const (
	notGranted = iota
	offered
	taken
	recalled
)

// A receiver judges its senders by their share of its traffic. Its clock is the count of queued messages, so rings stay
// as they are through a computation, and for as long as they carry everything.
const (
	maxRings = 8
	// A sender is busy after a streak of messages, none of them more than maxGap after the one before. The streak that
	// it needs doubles with each ring that it loses, so that bursts do not keep making and freeing rings.
	maxGap               = 16
	minStreak, maxStreak = 8, 4096
	// It is quiet if it sends fewer than minShare messages from one review to the next: half the rate that made it busy.
	reviewEvery = 256
	minShare    = reviewEvery / maxGap / 2
)

type grants struct {
	// holders lists the peers whose grant is anything but notGranted, at most limit.
	holders []*peer
	limit   int
	clock   uint64
}

// A standing is what a receiver knows of one sender's traffic.
type standing struct {
	granted bool
	// last is the clock at its latest queued message.
	last           uint64
	streak, losses int
}

// countQueued takes note of a queued message.
func (m *module) countQueued(p *peer) {
	g := &m.grants
	g.clock++
	if g.clock-p.last > maxGap {
		p.streak = 0
	}
	p.last = g.clock
	p.streak++
	p.in.recent++
	if g.clock%reviewEvery == 0 {
		m.review()
	}
	if !p.granted && p.streak >= minStreak<<p.losses && len(g.holders) < g.limit {
		m.offerRing(p)
	}
}

func (m *module) offerRing(p *peer) {
	p.granted, m.grants.holders = true, append(m.grants.holders, p)
	p.in.recent = minShare // the next review may come at once
	p.view.seat.grant.Store(offered)
}

func (m *module) review() {
	for _, p := range slices.Backward(m.grants.holders) {
		if p.in.recent < minShare {
			m.recall(p)
		}
		p.in.recent = 0
	}
}

// recall asks for a ring back. It stays in use until the sender has answered, which a stopped one does not.
func (m *module) recall(p *peer) {
	switch grant := &p.view.seat.grant; {
	case grant.CompareAndSwap(offered, notGranted):
		m.endGrant(p)
	case grant.CompareAndSwap(taken, recalled):
		p.bell.ring()
	}
}

// watchRing begins to poll a ring that its sender has taken.
func (m *module) watchRing(p *peer) error {
	if !p.granted || p.in.watched {
		return fmt.Errorf("%w: a shared-memory ring that was not granted", btl.ErrProtocol)
	}
	p.in.watched, p.in.budget = true, pollBudget
	m.in = append(m.in, &p.in)
	return nil
}

// endRing stops polling a ring, because its sender has left it or broken the protocol.
func (m *module) endRing(p *peer, cause error) {
	if !errors.Is(cause, errLeft) {
		m.giveUp(p, cause)
		return
	}
	shm.Discard(p.view.area.ring())
	p.in.skipLap()
	p.view.seat.grant.Store(notGranted)
	m.endGrant(p)
}

func (m *module) endGrant(p *peer) {
	m.grants.holders = without(m.grants.holders, p)
	m.in = without(m.in, &p.in)
	p.granted, p.in.watched, p.streak = false, false, 0
	if minStreak<<p.losses < maxStreak {
		p.losses++
	}
}

// without leaves list as it is, for a loop that may be going through it.
func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Concat(list[:i], list[i+1:])
	}
	return list
}
