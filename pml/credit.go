package pml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// messageOverhead is charged for each eager message, to pay for the request that holds it if it is unexpected.
const messageOverhead = 320

func eagerCost(size int) int { return messageOverhead + pool.BufferCost(size) }

// charge spends the credit for an eager message, and counts the message.
func (p *peer) charge(cost, size int) {
	p.credit -= cost
	p.sent[eager].Add(1, size)
}

// credit returns an eager message's cost to its sender, a batch at a time.
func (l *Layer) credit(from btl.PeerID, size int) {
	if p := l.peer(from); l.accrueCredit(p, size) {
		l.returnCredit(p)
	}
}

// accrueCredit adds a received message to what its sender is owed, and reports whether that is enough to return.
func (l *Layer) accrueCredit(p *peer, size int) bool {
	p.owed += eagerCost(size)
	return p.owed > l.budget/4
}

func (l *Layer) returnCredit(p *peer) {
	owed := p.owed
	p.owed = 0
	l.control(p.id, control{kind: grantCredit, length: owed})
}
