package progress

import "time"

// A sleep is short if it lasts less than shortSleepSpins times the spin.
const shortSleepSpins = 8

// shortSleeps keeps a poller awake for a while after a short sleep. Where waking takes longer than the spin, two
// peers would otherwise each fall asleep just before the other's reply, and pay for a wake-up on every message.
type shortSleeps struct {
	// sleptAt is when the poller's spin last ran out, or 0 once it has woken.
	sleptAt, awakeUntil time.Duration
}

func (n *shortSleeps) wokeAt(t, spin time.Duration) {
	if t-n.sleptAt < shortSleepSpins*spin {
		n.awakeUntil = t + shortSleepSpins*spin
	}
	n.sleptAt = 0
}

// maySleep reports whether a poller whose spin has run out may sleep, and if so notes the time.
func (n *shortSleeps) maySleep(t time.Duration) bool {
	if t < n.awakeUntil {
		return false
	}
	n.sleptAt = t
	return true
}
