package pml

import (
	linked "container/list"

	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// terms say whether the receiver of an RTS may take the data before a receive has matched it.
type terms uint8

const (
	// onMatch is for a large or synchronous message.
	onMatch terms = iota
	// onLoan offers a small message for which the sender lacks credit.
	onLoan
	// prepaid offers one that the sender has spent credit on, but has no room to queue.
	prepaid
)

// maxOffer bounds the size of an offered message. It is more than any transport of ours sends at once.
const maxOffer = 1 << 20

// An offer is an unexpected message whose data this process fetches ahead of its receive, so that the send completes as
// an eager one would. Once the data has come, the message is like any eager one.
type offer struct {
	layer *Layer
	from  *peer
	// message is nil once it has left its context. receive is what has matched it during the fetch, if anything.
	message, receive *Request
	cost             int
	// waiting is the offer's place in lender.waiting, until the fetch begins.
	waiting *linked.Element
	data    *pool.Buffer
	// transfer is not nil while the data moves, and err is why it has failed.
	transfer *Request
	err      error
}

// takeOffer fetches an unexpected message, at once or when the pool has room.
func (l *Layer) takeOffer(m *Request, how terms) {
	p, cost := l.peer(m.peer), eagerCost(m.size)
	if how == onLoan && !l.mayBorrow(p, cost) {
		return
	}
	m.offer = &offer{layer: l, from: p, message: m, cost: cost}
	if how == prepaid {
		m.offer.fetch()
		return
	}
	m.offer.waiting = l.waiting.PushBack(m.offer)
	l.wanted += cost
	l.serveOffers()
}

// serveOffers fetches the waiting offers for which the pool has room, and recalls loans for the rest.
func (l *Layer) serveOffers() {
	for l.waiting.Len() > 0 && !l.stopped {
		o := l.waiting.Front().Value.(*offer)
		switch p := o.from; {
		case !l.mayBorrow(p, o.cost):
			o.forgo()
		case l.free >= o.cost:
			o.stopWaiting()
			l.lend(p, o.cost)
			p.owed -= o.cost
			l.grant(p) // ahead of the answer, so that the next Send finds it
			o.fetch()
		default:
			if l.recall(l.wanted); l.free < o.cost {
				return
			}
		}
	}
}

func (o *offer) stopWaiting() {
	o.layer.waiting.Remove(o.waiting)
	o.layer.wanted -= o.cost
	o.waiting = nil
}

// forgo leaves the data of a waiting offer with its sender, like that of a large message.
func (o *offer) forgo() {
	o.stopWaiting()
	o.message.offer = nil
}

// fetched reports whether the sender of an unexpected rendezvous has had its answer. If not, it gets none on account of its
// offer.
func (m *Request) fetched() bool {
	if m.offer != nil && m.offer.waiting != nil {
		m.offer.forgo()
		m.layer.serveOffers() // a smaller one may have waited behind it
	}
	return m.offer != nil
}

func (o *offer) fetch() {
	m := o.message
	o.layer.hold(o.from, o.cost)
	o.data, o.transfer = pool.NewBuffer(m.size), m.context.newRequest(m.peer)
	o.transfer.buf, o.transfer.want = o.data.Bytes, 0
	o.transfer.takeAnnounced(m.peer, m.Envelope, m.size, m.remoteID, m.held.Bytes)
	o.transfer.Notify(o)
}

// handTo takes the offer's message out of its hands, for a receive or, if that is nil, to be dropped.
func (o *offer) handTo(r *Request) {
	m := o.message
	o.message, o.receive = nil, r
	if r == nil {
		return
	}
	r.peer, r.Envelope, r.ignore, r.state = m.peer, m.Envelope, 0, moving
	if o.transfer == nil {
		r.finish(o.err)
	}
}

// Complete ends the fetch.
func (o *offer) Complete(err error) {
	l, data := o.layer, o.data
	o.transfer.Free()
	o.data, o.transfer, o.err = nil, nil, err
	if m := o.message; m != nil && err == nil {
		m.held.Free()
		m.held, m.remoteID, m.offer = data, 0, nil
		return
	}
	l.hold(o.from, -o.cost)
	r := o.receive
	if r != nil && err == nil {
		r.takeEager(r.peer, r.Envelope, data.Bytes)
	} else if l.credit(o.from.id, len(data.Bytes)); r != nil {
		r.finish(err)
	}
	if err == nil { // or else the sender may still reach it
		data.Free()
	}
}
