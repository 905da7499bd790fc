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
}

// Issue returns the ticket for a request that is handed to the application. r is nil for one that has finished at once.
func (c *Context) Issue(r *Request, kind RequestKind, peer btl.PeerID, rank, tag, size int) Ticket {
	t := &c.layer.tickets
	if t.free == 0 {
		if len(t.stubs) == maxTickets {
			return 0
		}
		t.stubs = append(t.stubs, Stub{})
		t.free = Ticket(len(t.stubs))
	}
	s := &t.stubs[t.free-1]
	ticket := (s.ticket&^maxTickets + 1<<placeBits) | t.free
	t.free = s.ticket & maxTickets
	s.Context, s.Tag, s.Size, s.Peer, s.Rank = c.id, tag, size, peer, int32(rank)
	s.ticket, s.Kind, s.Failed = ticket, kind, false
	if r != nil {
		r.ticket, s.Failed = ticket, r.Done() && r.err != nil
	}
	return ticket
}

// Redeem records that the application waits for a request, or has seen it finish. Repeats do nothing.
func (l *Layer) Redeem(ticket Ticket) {
	t, place := &l.tickets, ticket&maxTickets
	if place == 0 || t.stubs[place-1].ticket != ticket {
		return
	}
	s := &t.stubs[place-1]
	s.ticket, t.free = ticket-place|t.free, place
	if s.Failed && s.Kind == CollectiveRequest {
		l.Auditor.CollectiveFailed(s.Context)
	}
}

// Redeem is Layer.Redeem for the request of the given generation.
func (r *Request) Redeem(generation uint64) {
	if r.generation == generation {
		r.layer.Redeem(r.ticket)
		r.ticket = 0
	}
}

// Unwaited reports whether the request has a ticket that has not been redeemed.
func (r *Request) Unwaited() bool { return r.ticket != 0 }

// Unredeemed yields the requests that the application has not waited for.
func (l *Layer) Unredeemed() iter.Seq[Stub] {
	return func(yield func(Stub) bool) {
		for i, s := range l.tickets.stubs {
			if int(s.ticket&maxTickets) == i+1 && !yield(s) {
				return
			}
		}
	}
}
