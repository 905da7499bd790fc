package progress

import "time"

// napSpins is the length of a sleep, in spins, below which it was not worth waking from.
const napSpins = 8

// naps breaks a cycle that would otherwise last: where waking takes longer than the spin, two
// peers each fall asleep before the other's reply. After a short sleep a poller stays awake for a while.
type naps struct {
	// sleptAt is when the poller's spin last ran out, or 0 once it has woken.
	sleptAt, awakeUntil time.Duration
}

func (n *naps) wokeAt(t, spin time.Duration) {
	if t-n.sleptAt < napSpins*spin {
		n.awakeUntil = t + napSpins*spin
	}
	n.sleptAt = 0
}

// maySleep is for a poller whose spin has run out.
func (n *naps) maySleep(t time.Duration) bool {
	if t < n.awakeUntil {
		return false
	}
	n.sleptAt = t
	return true
}
