package pml

import (
	linked "container/list"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// messageOverhead is charged for each eager message. If that is unexpected, it takes a request, a buffer's header and up
// to two buckets of a table.
const messageOverhead = 448

func eagerCost(size int) int { return messageOverhead + pool.BufferCost(size) }

// A budget divides the buffer between the senders' floors, the pool, and the messages that wait to be sent.
type budget struct {
	// floor is the credit that each sender has without asking. At most as many processes as the job has ranks send eagerly
	// to any one: ranks to a rank, and workers to a worker.
	floor int
	// poolSize is what the process lends, and ceiling the most that a sender gets with its floor.
	poolSize, ceiling int
	// queueLimit bounds the eager messages that wait for room in a transport.
	queueLimit int
}

func newBudget(buffer, ranks int) budget {
	b := budget{floor: buffer / 2 / ranks, ceiling: buffer / 32, queueLimit: buffer / 2}
	if b.floor < b.ceiling/2 {
		b.poolSize, b.queueLimit = buffer/4, buffer/4
		if b.floor < eagerCost(0) {
			b.floor, b.poolSize = 0, b.poolSize+buffer/2
		}
	}
	return b
}

// An account is the credit between this process and a peer, in both directions.
//
// The peer's limit here is the floor, the loan and the debt. That always equals the sum of what the peer has yet to spend,
// what it has spent on messages that have not been received, and owed.
type account struct {
	// credit is how many bytes may still be sent to the peer eagerly.
	credit int
	// owed is the credit to be returned to the peer, once it exceeds batch.
	owed, batch int
	// held is the cost of the peer's messages that are kept here.
	held int
	// loan is what the peer has from the pool. A recall turns that into debt, which is paid from owed. recalled is what the
	// peer has been asked for, and has not answered.
	loan, debt, recalled int
	// borrower is the peer's place in lender.borrowers, while it has a loan.
	borrower *linked.Element
	// lastAsked is what lender.asked was at the peer's latest offer.
	lastAsked int
	dead      bool
	// queued is at least the size of the eager messages in the link's queue.
	queued int
}

// charge spends the credit for an eager message, and counts the message.
func (p *peer) charge(cost, size int) {
	p.credit -= cost
	p.sent[protocols.Eager].Add(1, size)
}

// credit returns an eager message's cost to its sender, a batch at a time.
func (l *Layer) credit(from btl.PeerID, size int) {
	if p := l.peer(from); p.accrueCredit(size) {
		l.returnCredit(p)
	}
}

// accrueCredit adds a received message to what its sender is owed, and reports whether that is enough to return.
func (p *peer) accrueCredit(size int) bool {
	p.owed += eagerCost(size)
	return p.owed > p.batch
}

// returnCredit pays a peer's debt from what it is owed, and sends it the rest if that makes a batch.
func (l *Layer) returnCredit(p *peer) {
	if p.dead {
		p.owed = 0
		return
	}
	indebted := p.debt > 0
	l.payDebt(p)
	if p.owed > p.batch {
		l.topUp(p)
		l.grant(p)
	}
	if indebted {
		l.serveOffers()
	}
}

func (l *Layer) payDebt(p *peer) {
	paid := min(p.owed, p.debt)
	p.owed, p.debt, l.free = p.owed-paid, p.debt-paid, l.free+paid
	l.setBatch(p)
}

func (l *Layer) setBatch(p *peer) {
	p.batch = (l.floor + p.loan) / 4
	if p.debt > 0 {
		p.batch = 0
	}
}

// grant sends a peer all that it is owed.
func (l *Layer) grant(p *peer) {
	if p.borrower != nil {
		l.borrowers.MoveToBack(p.borrower)
	}
	if owed := p.owed; owed > 0 {
		p.owed = 0
		l.control(p.id, control{kind: grantCredit, length: owed})
	}
}

// handleCredit takes a control message about credit.
func (l *Layer) handleCredit(p *peer, c *control) {
	switch c.kind {
	case grantCredit:
		p.credit += min(c.length, max(l.floor, l.ceiling)-p.credit)
	case recallCredit:
		unspent := min(p.credit, c.length)
		p.credit -= unspent
		l.control(p.id, control{kind: repayCredit, offset: c.length, length: unspent})
	default:
		asked := min(c.offset, p.recalled)
		p.recalled, l.recalling = p.recalled-asked, l.recalling-asked
		p.owed += min(c.length, asked)
		l.returnCredit(p)
		l.serveOffers()
	}
}

// A sendQueue counts the eager messages that the links have had to copy. The receivers' credit alone would not bound
// those, since each of many receivers may lend.
type sendQueue struct {
	// queued is the sum of the accounts' fields of that name, and backlogged lists the peers for which it is not 0.
	queued     int
	backlogged []*peer
}

// mayQueue reports whether an eager message fits, should the transport have no room for it.
func (l *Layer) mayQueue(size int) bool {
	if l.queued+envelopeSize+size > l.queueLimit {
		l.backlogged = slices.DeleteFunc(l.backlogged, func(p *peer) bool {
			left := min(p.queued, p.link.Queued())
			l.queued, p.queued = l.queued-p.queued+left, left
			return left == 0
		})
	}
	return l.queued+envelopeSize+size <= l.queueLimit
}

// noteSent follows an eager message that may have been queued.
func (l *Layer) noteSent(p *peer, size int) {
	if p.link.Idle() {
		return
	}
	if p.queued == 0 {
		l.backlogged = append(l.backlogged, p)
	}
	p.queued, l.queued = p.queued+envelopeSize+size, l.queued+envelopeSize+size
}
