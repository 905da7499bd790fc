package rma

import (
	"cmp"
	"context"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

// A claim is a request for a lock, as its target sees it.
type claim struct {
	peer   btl.PeerID
	ticket uint64
	shared bool
}

// grant serves claims strictly in order, so that neither kind can starve the other.
func (s *Site) grant() {
	for s.holders < len(s.claims) && (s.holders == 0 || s.claims[0].shared && s.claims[s.holders].shared) {
		c := s.claims[s.holders]
		s.holders++
		s.syncer.send(SiteAddress{Peer: c.peer}, granted, c.ticket)
	}
}

func (s *Site) heldBy(peer btl.PeerID) bool {
	return slices.ContainsFunc(s.claims[:s.holders], func(c claim) bool { return c.peer == peer })
}

// drop removes the affected claims, whether granted or not, and passes the lock on.
func (s *Site) drop(affected func(claim) bool) {
	for _, c := range s.claims[:s.holders] {
		if affected(c) {
			s.holders--
		}
	}
	s.claims = slices.DeleteFunc(s.claims, affected)
	s.grant()
}

// A lockRequest is a claim, as its origin sees it until the answer.
type lockRequest struct {
	progress.Counter
	site  *Site
	to    SiteAddress
	owner btl.PeerID
}

func (r *lockRequest) String() string {
	return "the lock of a window on " + r.site.syncer.process.Name(r.owner)
}

func (r *lockRequest) answer(err error) {
	if !r.Done() {
		r.Complete(err)
	}
}

func (s *Syncer) handleAnswer(from btl.PeerID, kind SyncKind, ticket uint64) {
	r, ok := s.requests.Get(ticket)
	switch {
	case !ok || r.to.Peer != from: // withdrawn, and its release is on the way
	case kind == granted:
		r.answer(nil)
	default:
		r.answer(btl.ErrClosed)
	}
}

// Acquire waits for another site's lock, or this one's, and returns the ticket to release it with.
// owner is the rank whose part the lock is for. After an error the lock is not held.
func (s *Site) Acquire(ctx context.Context, to SiteAddress, owner btl.PeerID, shared bool) (ticket uint64, err error) {
	syncer := s.syncer
	if err := cmp.Or(syncer.process.Lost(owner), syncer.process.Peer(to.Peer).Err()); err != nil {
		return 0, err
	}
	r := syncer.spare.Get()
	r.site, r.to, r.owner = s, to, owner
	r.Add(1)
	ticket = syncer.requests.Add(r)
	kind := lockExclusive
	if shared {
		kind = lockShared
	}
	syncer.send(to, kind, ticket)
	r.answer(syncer.process.Engine.Await(ctx, &r.Counter, r))
	err = r.TakeErr()
	if err == nil && s.interrupted {
		err = btl.ErrClosed
	}
	if err != nil {
		s.Release(to, ticket)
	}
	syncer.requests.Remove(ticket)
	r.site = nil
	syncer.spare.Put(r)
	return ticket, err
}

// Release gives a lock up.
func (s *Site) Release(to SiteAddress, ticket uint64) { s.syncer.send(to, release, ticket) }
