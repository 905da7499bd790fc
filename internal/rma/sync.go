package rma

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A message is three little-endian 64-bit words: its kind, the receiver's site, and a lock's ticket.
const messageSize = 24

// A SyncKind is that of a message.
type SyncKind uint64

// The kinds that Signal and Await take.
const (
	Posted SyncKind = iota + 1
	Completed
)

const (
	lockShared SyncKind = iota + Completed + 1
	lockExclusive
	// release gives up a ticket, granted or not.
	release
	granted
	// refused answers a request to a site that has closed.
	refused
	// Incomplete counts as Completed, and says that updates were lost.
	Incomplete
	// watch asks to be sent left once the site will signal no more. Its ticket is the sender's site.
	watch
	left
)

// A Syncer is one rank's end of the protocol.
type Syncer struct {
	process  *bml.Process
	sites    pool.Table[*Site]
	requests pool.Table[*lockRequest]
	spare    pool.Pool[lockRequest]
}

// NewSyncer installs the service on a process that has not started.
func NewSyncer(process *bml.Process) *Syncer {
	s := &Syncer{process: process}
	process.Handle(tags.WindowSync, s.handle)
	process.OnFailure(s.peerFailed)
	return s
}

// A Site is one rank's part of one window. It serves from the moment it is
// opened, so before anybody can learn its id and no message comes too early.
type Site struct {
	ID      uint64
	service *Syncer
	// Expel, if not nil, keeps a lost holder's last updates from landing, and then calls done, which passes its lock on.
	Expel func(holder btl.PeerID, done func())
	// claims lists the lock's holders, of which there are holders, and then those who wait, in order of arrival.
	claims  []claim
	holders int

	signals   map[signal]int
	signalled progress.Signal
	// watched has the peers that were sent watch, and gone those that have answered. watchers are the sites that have sent it.
	watched, gone map[btl.PeerID]bool
	watchers      []SiteAddress
	// interrupted fails the waits of this rank.
	interrupted bool
}

// An SiteAddress names a site of any rank.
type SiteAddress struct {
	Peer btl.PeerID
	Site uint64
}

// Open returns a new site.
func (s *Syncer) Open() *Site {
	site := &Site{service: s, signals: map[signal]int{}, watched: map[btl.PeerID]bool{}, gone: map[btl.PeerID]bool{}}
	site.ID = s.sites.Add(site)
	return site
}

// Interrupt makes Acquire and Await fail with btl.ErrClosed, now and later, and so does others' Await for this site.
// The site goes on serving its lock.
func (s *Site) Interrupt() {
	s.interrupted = true
	for _, watcher := range s.watchers {
		s.service.send(watcher, left, 0)
	}
	s.watchers = nil
	s.signalled.Broadcast()
	for _, r := range s.service.requests.All() {
		if r.site == s {
			r.answer(btl.ErrClosed)
		}
	}
}

// Close refuses all who wait for the lock, or ask later. Repeats do nothing.
func (s *Site) Close() {
	s.Interrupt()
	s.service.sites.Remove(s.ID)
	for _, c := range s.claims[s.holders:] {
		s.service.send(SiteAddress{Peer: c.peer}, refused, c.ticket)
	}
	s.claims, s.holders = nil, 0
}

func (s *Syncer) send(to SiteAddress, kind SyncKind, ticket uint64) {
	peer := s.process.Peer(to.Peer)
	b := peer.Begin(messageSize)
	binary.LittleEndian.PutUint64(b, uint64(kind))
	binary.LittleEndian.PutUint64(b[8:], to.Site)
	binary.LittleEndian.PutUint64(b[16:], ticket)
	peer.End(tags.WindowSync)
	s.process.Engine.Push()
}

func (s *Syncer) handle(from btl.PeerID, msg []byte) error {
	le := binary.LittleEndian
	if len(msg) != messageSize || le.Uint64(msg)-1 >= uint64(left) {
		return fmt.Errorf("%w: bad window synchronisation of %d bytes", btl.ErrProtocol, len(msg))
	}
	kind, ticket := SyncKind(le.Uint64(msg)), le.Uint64(msg[16:])
	site, open := s.sites.Get(le.Uint64(msg[8:]))
	switch locking := kind == lockShared || kind == lockExclusive; {
	case kind == granted || kind == refused:
		s.settle(from, kind, ticket)
	case locking && s.process.Lost(from) != nil:
		// The news of a death can overtake the last messages, and nobody would release this claim.
	case locking && open:
		site.claims = append(site.claims, claim{from, ticket, kind == lockShared})
		site.grant()
	case locking:
		s.send(SiteAddress{Peer: from}, refused, ticket)
	case kind == watch && (!open || site.interrupted):
		s.send(SiteAddress{from, ticket}, left, 0)
	case !open:
	case kind == watch:
		site.watchers = append(site.watchers, SiteAddress{from, ticket})
	case kind == release:
		site.drop(func(c claim) bool { return c.peer == from && c.ticket == ticket })
	default:
		site.hear(from, kind)
	}
	return nil
}

func (s *Syncer) peerFailed(peer btl.PeerID, err error) {
	lost := func(id btl.PeerID) bool { return peer == bml.Everyone || peer == id }
	for _, r := range s.requests.All() {
		if lost(r.to.Peer) {
			r.answer(err)
		}
	}
	for _, site := range s.sites.All() {
		drop := func() { site.drop(func(c claim) bool { return lost(c.peer) }) }
		if site.Expel != nil && site.heldBy(peer) {
			site.Expel(peer, drop)
		} else {
			drop()
		}
		site.signalled.Broadcast()
	}
}
