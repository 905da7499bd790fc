package progress

import "time"

// The kernel shares a core equally between processes of different sessions or control groups, whatever they yield.
// Two such pollers therefore each spin for as long as the other works, and only a poller that blocks really gives
// the core away. A poller concludes that it has such a competitor after turnsToBlock yields that each lost it the
// core for at least minLostTurn, and were at most maxTurnGap apart. For the next blockPeriod it blocks in the kernel
// instead of yielding, if its transports allow that.
const (
	minLostTurn  = 40 * time.Microsecond
	maxTurnGap   = 500 * time.Microsecond
	turnsToBlock = 8
	blockPeriod  = 20 * time.Millisecond
)

// lostTurns counts the recent yields that lost the core to another busy process.
type lostTurns struct {
	turns                int
	lastTurn, blockUntil time.Duration
	// blocking says that the poller blocked the last time it was idle, so it blocks again without spinning first.
	blocking bool
}

// noteYield takes in a yield that lasted took and ended at t.
func (r *lostTurns) noteYield(took, t time.Duration) {
	if took < minLostTurn {
		return
	}
	if t-took-r.lastTurn > maxTurnGap {
		r.turns = 0
	}
	r.turns, r.lastTurn = r.turns+1, t
	if r.turns == turnsToBlock {
		r.turns, r.blockUntil = 0, t+blockPeriod
	}
}

// block waits in the kernel if that is called for and possible, and reports whether it did. A cooperative poller
// never blocks, because other goroutines need its P.
func (e *Engine) block(t time.Duration) bool {
	e.blocking = false
	if t >= e.blockUntil || e.policy.PollSet == nil || e.policy.Cooperative {
		return false
	}
	d, ok := e.policy.PollSet()
	e.blocking = ok
	if ok {
		e.Unlock()
		d.Wait()
		e.Lock()
		e.checkedAt = now()
	}
	return ok
}
