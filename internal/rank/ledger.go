package rank

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// rememberedComms is how many communicators can still be named that were closed before the world.
const rememberedComms = 64

// A ledger keeps what the rank's closed communicators have left, for the audit. It is the pml.Auditor.
type ledger struct {
	self       btl.PeerID
	unreceived audit.Tally
	checksums  audit.Checksums
	// closed has the latest communicators to close, oldest first.
	closed pool.Queue[closedComm]
}

type closedComm struct {
	identity
	record coll.Record
}

// enter records a communicator that is about to close. Those that close with the world push no others out.
func (l *ledger) enter(c *Comm, withWorld bool) {
	record := c.group.Record()
	l.checksums.Add(c.identity.Comm, c.identity.size, record)
	if l.closed.Push(closedComm{*c.identity, record}); l.closed.Len() > rememberedComms && !withWorld {
		l.closed.Pop()
	}
}

// find returns the communicator that a context belongs to, and this rank's number in it or -1.
func (l *ledger) find(context uint64) (*identity, int) {
	closed := l.closed.Items()
	for i := len(closed) - 1; i >= 0; i-- {
		if c := &closed[i]; CommID(c.ID) == commOf(context) {
			return &c.identity, c.record.Rank
		}
	}
	return unknownComm, -1
}

// CollectiveFailed implements pml.Auditor.
func (l *ledger) CollectiveFailed(context uint64) { l.checksums.Excuse(uint64(commOf(context))) }

// Unreceived implements pml.Auditor.
func (l *ledger) Unreceived(context uint64, from btl.PeerID, e pml.Envelope, size int) {
	comm, self := l.find(context)
	l.unreceived.Add(audit.Sort{Place: comm.Place, Tag: int(e.Tag)}, int(l.self), func() string {
		return comm.message(size, comm.memberName(int(e.Source), from), comm.memberName(self, l.self), int(e.Tag))
	})
}

func (id *identity) message(size int, from, to string, tag int) string {
	if id.window {
		return fmt.Sprintf("a notification from %s to %s with tag %d on %v", from, to, tag, id)
	}
	return fmt.Sprintf("%d bytes from %s to %s with tag %d on %v", size, from, to, tag, id)
}

// report returns the rank's answer to a verdict. All its communicators are closed.
func (l *ledger) report(messages *pml.Layer, asked audit.Verdict) audit.Report {
	r := audit.Report{InFlight: messages.InFlight(), Unreceived: l.unreceived.Clone(), Checksums: maps.Clone(l.checksums)}
	type member struct {
		comm *identity
		self int
	}
	found := map[uint64]member{} // the world may have closed very many communicators with it
	for s := range messages.Unredeemed() {
		m, known := found[s.Context]
		if !known {
			m.comm, m.self = l.find(s.Context)
			found[s.Context] = m
		}
		comm, self := m.comm, m.self
		r.Unwaited.Add(audit.Sort{Place: comm.Place, Kind: int(s.Kind), Tag: s.Tag}, int(l.self), func() string {
			return fmt.Sprintf("%s: %s on %v", comm.memberName(self, l.self), comm.request(s), comm)
		})
		// The sender of a rendezvous learns that it was refused, and only it knows whether the application has heard.
		if s.Kind == pml.SendRequest && s.Failed {
			r.Unreceived.Add(audit.Sort{Place: comm.Place, Tag: s.Tag}, int(s.Peer), func() string {
				return comm.message(s.Size, comm.memberName(self, l.self), comm.memberName(int(s.Rank), s.Peer), s.Tag)
			})
		}
	}
	for _, c := range l.closed.Items() {
		if asked.Examine && audit.BucketOf(c.ID) == asked.Bucket {
			r.AddClaim(c.Comm, audit.Claim{Record: c.record, Process: l.self, Name: c.String()})
		}
	}
	return r
}

func (id *identity) request(s pml.Stub) string {
	peer, tag := "any rank", "any tag"
	if s.Peer != pml.NoPeer {
		peer = id.memberName(int(s.Rank), s.Peer)
	}
	if s.Tag >= 0 {
		tag = fmt.Sprintf("tag %d", s.Tag)
	}
	switch s.Kind {
	case pml.SendRequest:
		return fmt.Sprintf("send of %d bytes to %s with %s", s.Size, peer, tag)
	case pml.ReceiveRequest:
		return fmt.Sprintf("receive of up to %d bytes from %s with %s", s.Size, peer, tag)
	case pml.CollectiveRequest:
		return coll.Kind(s.Tag).Nonblocking()
	}
	return "Halo.Start"
}

// madeFewest reports whether no member has made fewer calls than this one, on the communicator of a disagreement.
func (l *ledger) madeFewest(v audit.Verdict) bool {
	return v.Comm == audit.Comm{} || slices.ContainsFunc(l.closed.Items(), func(c closedComm) bool {
		return c.Comm == v.Comm && c.record.Calls == v.Fewest
	})
}
