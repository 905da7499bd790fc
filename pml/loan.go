package pml

import linked "container/list"

// A lender is the state of a process's pool of credit. What is not free is some peer's loan or debt.
type lender struct {
	free int
	// borrowers has the peers with a loan, the longest idle first.
	borrowers linked.List
	// recalling is the sum of the accounts' recalled.
	recalling int
	// waiting has the offers for which the pool has had no room, oldest first, and wanted is their cost.
	waiting linked.List
	wanted  int
	// asked is the sum of the loans that peers would have had, for offers that a receive was waiting for.
	asked int
}

// limit returns the most that a peer's messages can take here.
func (l *Layer) limit(p *peer) int { return l.floor + p.loan + p.debt }

// mayBorrow reports whether a peer may have the loan for one more message.
func (l *Layer) mayBorrow(p *peer, cost int) bool {
	return !p.dead && l.limit(p)+cost <= l.ceiling && cost <= l.poolSize
}

// smallLoan is enough for some dozens of the smallest messages, so that their credit returns in batches.
func (l *Layer) smallLoan() int { return l.ceiling / 64 }

// spare returns what a peer should get beyond the message that it offers. It doubles the peer's limit, but leaves half of
// the ceiling for the offers that are on their way already.
func (l *Layer) spare(p *peer, cost int) int {
	return max(0, min(max(3*cost, l.limit(p), l.smallLoan()), l.ceiling/2-l.limit(p)-cost))
}

// lend gives a peer the cost of a message, and what there is to spare. The caller then grants what the peer is owed.
func (l *Layer) lend(p *peer, cost int) {
	l.addLoan(p, cost+max(0, min(l.spare(p, cost), l.free-l.wanted-cost)))
}

func (l *Layer) addLoan(p *peer, amount int) {
	l.free, p.loan, p.owed = l.free-amount, p.loan+amount, p.owed+amount
	if p.borrower == nil {
		p.borrower = l.borrowers.PushBack(p)
	}
	l.setBatch(p)
}

// topUp adds to a small floor that is in use, while the pool has plenty.
func (l *Layer) topUp(p *peer) {
	if l.limit(p) < l.smallLoan() && l.free-l.wanted > l.poolSize/2 {
		l.addLoan(p, l.smallLoan()-l.limit(p))
	}
}

// lendAhead answers an offer that has needed no memory, so that the peer's next messages can be eager.
func (l *Layer) lendAhead(p *peer, cost int) {
	if !l.mayBorrow(p, cost) {
		return
	}
	// If the peer's last loan would have been recalled by now, so would the next, before it is used.
	busy := p.lastAsked > 0 && l.asked-p.lastAsked < l.poolSize
	l.asked += cost + l.spare(p, cost)
	p.lastAsked = l.asked
	if l.free-l.wanted >= cost {
		l.lend(p, cost)
		l.grant(p)
	} else if busy {
		l.recall(l.wanted + cost)
	}
}

// recall ends the loans of idle peers, until the pool can expect to have an amount free.
func (l *Layer) recall(amount int) {
	for l.free+l.recalling < amount && l.borrowers.Len() > 0 {
		p := l.borrowers.Front().Value.(*peer)
		loan := p.loan
		l.endLoan(p)
		l.payDebt(p)
		if asked := min(loan, p.debt); asked > 0 {
			p.recalled, l.recalling = p.recalled+asked, l.recalling+asked
			l.control(p.id, control{kind: recallCredit, length: asked})
		} else if p.owed > p.batch {
			l.grant(p)
		}
	}
}

func (l *Layer) endLoan(p *peer) {
	if p.borrower != nil {
		l.borrowers.Remove(p.borrower)
	}
	p.borrower, p.loan, p.debt = nil, 0, p.debt+p.loan
}

// closeAccount returns a dead peer's credit to the pool, apart from what its messages take.
func (l *Layer) closeAccount(p *peer) {
	l.endLoan(p)
	l.recalling -= p.recalled
	p.dead, p.recalled = true, 0
	l.hold(p, 0)
}

// hold adds to the cost of a peer's messages that are kept here, or takes from it. A message that comes after its sender's
// death may overdraw the pool, which then lends nothing until that is made good.
func (l *Layer) hold(p *peer, cost int) {
	if p.held += cost; p.dead {
		debt := max(0, p.held-l.floor)
		l.free, p.debt = l.free+p.debt-debt, debt
		l.serveOffers()
	}
}
