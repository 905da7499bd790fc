package pml

import (
	"iter"

	"github.com/gorun-hpc/mpi/btl"
)

// A Ticket stands for a request that the application has yet to wait for. It has a place in Layer.tickets, from 1, and
// above that a serial number, by which a second use is recognised. The zero Ticket stands for nothing.
type Ticket uint32

const (
	placeBits = 18
	// maxTickets bounds the memory of a program that never waits. Requests beyond it get no ticket.
	maxTickets = 1<<placeBits - 1
	// provisional is the ticket of a receive that has no stub yet, and maxProvisional bounds how many are kept alive for it.
	provisional    Ticket = 1 << placeBits
	maxProvisional        = 256
)

// A RequestKind is the call that has started a request.
type RequestKind uint8

// The kinds of request.
const (
	SendRequest RequestKind = iota
	ReceiveRequest
	CollectiveRequest
	HaloRequest
)

// A Stub describes the request that a ticket stands for. It has no pointers, so it keeps no buffer alive.
type Stub struct {
	Context uint64
	// Tag is negative for any tag. A collective has its kind here.
	Tag, Size int
	// Peer is NoPeer unless the request names one, and Rank its number in the communicator.
	Peer btl.PeerID
	Rank int32
	// ticket is the stub's own while that is valid. Otherwise its place is that of the next free stub.
	ticket Ticket
	Kind   RequestKind
	// Failed says that the request has ended with an error.
	Failed bool
}

type tickets struct {
	stubs []Stub
	// free is the place of the first free stub, or 0.
	free Ticket
	// receives has those that may have a provisional ticket. Requests are reused, so a steady program adds none.
	receives []*Request
}

// Issue gives a ticket to a request that is handed to the application, and returns it. r is nil for a send that has
// finished at once.
func (c *Context) Issue(r *Request, kind RequestKind, peer btl.PeerID, rank, tag, size int) Ticket {
	ticket := c.IssueSend(peer, rank, tag, size)
	if r != nil {
		if r.ticket = ticket; ticket != 0 {
			s := c.layer.tickets.stubOf(ticket)
			s.Kind, s.Failed = kind, r.Done() && r.err != nil
		}
	}
	return ticket
}

// IssueSend is the short way of Issue for a send that has finished at once.
func (c *Context) IssueSend(peer btl.PeerID, rank, tag, size int) Ticket {
	t := &c.layer.tickets
	place := t.free
	if place == 0 {
		return c.issueNew(peer, rank, tag, size)
	}
	s := &t.stubs[place-1]
	ticket := (s.ticket&^maxTickets + 1<<placeBits) | place
	t.free = s.ticket & maxTickets
	s.Context, s.Tag, s.Size, s.Peer, s.Rank = c.id, tag, size, peer, int32(rank)
	s.ticket, s.Kind, s.Failed = ticket, SendRequest, false
	return ticket
}

func (c *Context) issueNew(peer btl.PeerID, rank, tag, size int) Ticket {
	t := &c.layer.tickets
	if len(t.stubs) == maxTickets {
		return 0
	}
	t.stubs = append(t.stubs, Stub{})
	t.free = Ticket(len(t.stubs))
	return c.IssueSend(peer, rank, tag, size)
}

func (t *tickets) stubOf(ticket Ticket) *Stub { return &t.stubs[ticket&maxTickets-1] }

// IssueReceive is the short way of Issue for a request from Receive, which has all that its stub would.
func (r *Request) IssueReceive() {
	if r.ticket = provisional; !r.listed {
		r.list()
	}
}

func (r *Request) list() {
	t := &r.layer.tickets
	if len(t.receives) == maxProvisional {
		t.stubReceives()
	}
	r.listed, t.receives = true, append(t.receives, r)
}

// stubReceives replaces the provisional tickets, and lets go of their requests.
func (t *tickets) stubReceives() {
	for _, r := range t.receives {
		if r.listed = false; r.ticket == provisional {
			r.context.Issue(r, ReceiveRequest, r.peer, int(r.Source), int(r.Tag|r.ignore), len(r.buf))
		}
	}
	clear(t.receives)
	t.receives = t.receives[:0]
}

// Redeem records that the application waits for the request of the given generation, or has seen it finish.
func (r *Request) Redeem(generation uint64) {
	if r.generation != generation {
		return
	}
	if l := r.layer; r.ticket&maxTickets != 0 {
		if s := l.tickets.stubOf(r.ticket); s.Failed && s.Kind == CollectiveRequest {
			l.Auditor.CollectiveFailed(s.Context)
		}
		l.Redeem(r.ticket)
	}
	r.ticket = 0
}

// Redeem is Request.Redeem for a send that has no request. Repeats do nothing.
func (l *Layer) Redeem(ticket Ticket) {
	t, place := &l.tickets, ticket&maxTickets
	if i := uint(place) - 1; i < uint(len(t.stubs)) && t.stubs[i].ticket == ticket {
		t.stubs[i].ticket, t.free = ticket-place|t.free, place
	}
}

// Unwaited reports whether the request has a ticket that has not been redeemed.
func (r *Request) Unwaited() bool { return r.ticket != 0 }

// Unredeemed yields the requests that the application has not waited for.
func (l *Layer) Unredeemed() iter.Seq[Stub] {
	return func(yield func(Stub) bool) {
		l.tickets.stubReceives()
		for i, s := range l.tickets.stubs {
			if int(s.ticket&maxTickets) == i+1 && !yield(s) {
				return
			}
		}
	}
}
