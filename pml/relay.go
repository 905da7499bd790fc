package pml

import (
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

// keptRelays is how many relays of closed contexts are kept. Each holds on to a list of members.
const keptRelays = 8

// A relay takes a revocation to all members of a context. Each member that has it tells its Neighbours once, so it does
// not matter how many begin. A neighbour answers that it passes the revocation on, or that it cannot, having forgotten
// the members. The tree goes round those, and round the dead.
//
// A relay outlasts its context, because the other members may still be in a collective.
type relay struct {
	layer *Layer
	id    uint64
	// members is nil until SetMembers, and askers are those that wait for an answer until then.
	members []btl.PeerID
	self    int
	askers  []btl.PeerID

	// cause, if not nil, is that of the revocation of the tags from from on.
	cause error
	from  uint64
	gone  RankSet
	// told has the peers that have been sent the revocation or have sent it, and says which of them pass it on.
	told map[btl.PeerID]bool
	// expired says that the relay is kept only until its neighbours have answered.
	expired bool
}

func (l *Layer) relayOf(id uint64) *relay {
	if l.relays[id] == nil {
		l.relays[id] = &relay{layer: l, id: id}
	}
	return l.relays[id]
}

// SetMembers gives the processes that share the context, among which this one is number self. From then on this process
// passes every revocation that it gets on to them.
func (c *Context) SetMembers(members []btl.PeerID, self int) {
	r := c.layer.relayOf(c.id)
	r.members, r.self = members, self
	if c.failure != nil {
		r.start(c.failedFrom, c.failure)
	}
	for _, peer := range r.askers {
		r.answer(peer)
	}
	r.askers = nil
	r.forward()
}

// RevokeAtOthers is Revoke on all other members, which SetMembers has given.
func (c *Context) RevokeAtOthers(from uint64, cause error) {
	if r := c.layer.relays[c.id]; r != nil && r.start(from, cause) {
		r.forward()
	}
}

// start takes a revocation up, and reports whether it has more tags than any before.
func (r *relay) start(from uint64, cause error) bool {
	if r.cause != nil && r.from <= from {
		return false
	}
	r.cause, r.from, r.told = cause, from, map[btl.PeerID]bool{}
	return true
}

// forward tells the neighbours that have not been told.
func (r *relay) forward() {
	l := r.layer
	if r.cause == nil || r.members == nil || l.stopped {
		return
	}
	for r.tellNeighbours() {
	}
	if r.expired && r.settled() {
		delete(l.relays, r.id)
	}
}

// tellNeighbours reports whether it has found one of them to be lost, so that another takes its place.
func (r *relay) tellNeighbours() (again bool) {
	l := r.layer
	for _, rank := range Neighbours(r.self, len(r.members), r.gone) {
		peer := r.members[rank]
		if _, told := r.told[peer]; !told && l.process.Lost(peer) == nil {
			r.told[peer] = false
			l.sendRevocation(peer, r.id, r.from, r.cause, wantsAnswer)
		}
		if l.process.Lost(peer) != nil {
			r.gone.Add(rank)
			again = true
		}
	}
	return again
}

// settled reports whether all neighbours pass the revocation on.
func (r *relay) settled() bool {
	return r.cause == nil || !slices.ContainsFunc(Neighbours(r.self, len(r.members), r.gone), func(rank int) bool { return !r.told[r.members[rank]] })
}

// handleRelayed takes a revocation from a peer whose neighbour this process is. The context has been revoked.
func (l *Layer) handleRelayed(peer btl.PeerID, c *Context, from uint64, cause error) {
	if c.closed && l.relays[c.id] == nil {
		l.control(peer, control{kind: cannotRelay, to: c.id})
		return
	}
	r := l.relayOf(c.id)
	r.start(from, cause)
	if from == r.from {
		r.told[peer] = true
	}
	if r.members == nil {
		r.askers = append(r.askers, peer)
		return
	}
	r.answer(peer)
	r.forward()
}

func (r *relay) answer(peer btl.PeerID) {
	r.layer.control(peer, control{kind: relaying, to: r.id, from: r.from})
}

func (l *Layer) handleRelayAnswer(peer btl.PeerID, answer *control) {
	r := l.relays[answer.to]
	if r == nil || r.cause == nil {
		return
	}
	if answer.kind == cannotRelay {
		for _, rank := range Neighbours(r.self, len(r.members), r.gone) {
			if r.members[rank] == peer {
				r.gone.Add(rank)
			}
		}
	} else if answer.from <= r.from {
		r.told[peer] = true
	}
	r.forward()
}

// Reroute takes revocations round the peers that have failed. It is for the news of a death. A lost link is not enough,
// because at the end of a job all links close, and each would be replaced by another.
func (l *Layer) Reroute() {
	for _, r := range l.relays {
		r.forward()
	}
}

// retireRelay is for a context that closes. A process that finishes keeps all its relays, since it opens no more.
func (l *Layer) retireRelay(id uint64) {
	switch r := l.relays[id]; {
	case r == nil:
	case r.members == nil:
		delete(l.relays, id)
		for _, peer := range r.askers {
			l.control(peer, control{kind: cannotRelay, to: id})
		}
	case !l.finished:
		if l.retired.Push(r); l.retired.Len() > keptRelays {
			oldest := l.retired.Pop()
			if oldest.expired = true; oldest.settled() {
				delete(l.relays, oldest.id)
			}
		}
	}
}
