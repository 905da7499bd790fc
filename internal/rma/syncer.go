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

// syncSize is the size of a Syncer's message, which is three little-endian 64-bit words: its kind, the receiver's site,
// and a lock's ticket.
const syncSize = 24

// A SyncKind says what a Syncer's message means.
type SyncKind uint64

// The kinds that Signal and Await take.
const (
	Posted SyncKind = iota + 1
	Completed
)

const (
	lockShared SyncKind = iota + Completed + 1
	lockExclusive
	// release gives up a lock, or withdraws a claim that has not been granted.
	release
	granted
	// refused answers a request to a site that has closed.
	refused
	// Incomplete counts as Completed, and says that updates were lost.
	Incomplete
	// watch asks a site to answer with ended once it will send no more signals. Its ticket is the sender's site.
	watch
	ended
)

// A Syncer is one rank's end of the protocol for locks and epochs.
type Syncer struct {
	process  *bml.Process
	sites    pool.Table[*Site]
	requests pool.Table[*lockRequest]
	spare    pool.Pool[lockRequest]
}

// NewSyncer installs a Syncer on a process that has not started.
func NewSyncer(process *bml.Process) *Syncer {
	s := &Syncer{process: process}
	process.Handle(tags.WindowSync, s.handle)
	process.OnFailure(s.peerFailed)
	return s
}

// A Site holds the lock and the epoch signals of one rank's part of one window. It serves from the moment it is opened.
// Other ranks learn its id only after that, so no message can come too early.
type Site struct {
	ID     uint64
	syncer *Syncer
	// Expel, if not nil, is called when a holder of the lock has failed. It has to keep that holder's last updates from
	// being applied, and then call done, which passes the lock on.
	Expel func(holder btl.PeerID, done func())
	// claims lists the requests for the lock in order of arrival. The first holders of them have been granted.
	claims  []claim
	holders int

	signals   map[signal]int
	signalled progress.Signal
	// watched has the peers that this site has sent watch, and endedPeers those that have answered it. watchers lists
	// the sites that have sent watch to this one.
	watched, endedPeers map[btl.PeerID]bool
	watchers            []SiteAddress
	// interrupted makes this rank's waits on the site fail.
	interrupted bool
}

// A SiteAddress names a site of any rank.
type SiteAddress struct {
	Peer btl.PeerID
	Site uint64
}

// Open returns a new site.
func (s *Syncer) Open() *Site {
	site := &Site{syncer: s, signals: map[signal]int{}, watched: map[btl.PeerID]bool{}, endedPeers: map[btl.PeerID]bool{}}
	site.ID = s.sites.Add(site)
	return site
}

// Interrupt makes Acquire and Await fail with btl.ErrClosed, now and later. Other ranks that await a signal from this
// site fail in the same way. The site still serves its lock.
func (s *Site) Interrupt() {
	s.interrupted = true
	for _, watcher := range s.watchers {
		s.syncer.send(watcher, ended, 0)
	}
	s.watchers = nil
	s.signalled.Broadcast()
	for _, r := range s.syncer.requests.All() {
		if r.site == s {
			r.answer(btl.ErrClosed)
		}
	}
}

// Close refuses all who wait for the lock, or ask later. Repeats do nothing.
func (s *Site) Close() {
	s.Interrupt()
	s.syncer.sites.Remove(s.ID)
	for _, c := range s.claims[s.holders:] {
		s.syncer.send(SiteAddress{Peer: c.peer}, refused, c.ticket)
	}
	s.claims, s.holders = nil, 0
}

func (s *Syncer) send(to SiteAddress, kind SyncKind, ticket uint64) {
	peer := s.process.Peer(to.Peer)
	b := peer.Begin(syncSize)
	binary.LittleEndian.PutUint64(b, uint64(kind))
	binary.LittleEndian.PutUint64(b[8:], to.Site)
	binary.LittleEndian.PutUint64(b[16:], ticket)
	peer.End(tags.WindowSync)
	s.process.Engine.Push()
}

func (s *Syncer) handle(from btl.PeerID, msg []byte) error {
	le := binary.LittleEndian
	if len(msg) != syncSize || le.Uint64(msg)-1 >= uint64(ended) {
		return fmt.Errorf("%w: bad window synchronisation of %d bytes", btl.ErrProtocol, len(msg))
	}
	kind, ticket := SyncKind(le.Uint64(msg)), le.Uint64(msg[16:])
	site, open := s.sites.Get(le.Uint64(msg[8:]))
	switch locking := kind == lockShared || kind == lockExclusive; {
	case kind == granted || kind == refused:
		s.handleAnswer(from, kind, ticket)
	case locking && s.process.Lost(from) != nil:
		// The news of a death can overtake the last messages, and nobody would release this claim.
	case locking && open:
		site.claims = append(site.claims, claim{from, ticket, kind == lockShared})
		site.grant()
	case locking:
		s.send(SiteAddress{Peer: from}, refused, ticket)
	case kind == watch && (!open || site.interrupted):
		s.send(SiteAddress{from, ticket}, ended, 0)
	case !open:
	case kind == watch:
		site.watchers = append(site.watchers, SiteAddress{from, ticket})
	case kind == release:
		site.drop(func(c claim) bool { return c.peer == from && c.ticket == ticket })
	default:
		site.countSignal(from, kind)
	}
	return nil
}

func (s *Syncer) peerFailed(peer btl.PeerID, err error) {
	lost := func(id btl.PeerID) bool { return peer == bml.Everyone || peer == id }
	for _, r := range s.requests.All() {
		if lost(r.to.Peer) || lost(r.owner) {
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
