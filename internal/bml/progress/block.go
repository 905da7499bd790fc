package progress

import "time"

// A yield hands the core to a process of another session or control group only once both have had equal time,
// so two such pollers spin as long as they work. After rivalYields that each lost rivalTurn or more, with
// under rivalGap between them, a poller waits in the kernel for dozeFor, where its transports allow that.
const (
	rivalTurn   = 40 * time.Microsecond
	rivalGap    = 500 * time.Microsecond
	rivalYields = 8
	dozeFor     = 20 * time.Millisecond
)

// rivalry is what a poller knows of another busy process on its core.
type rivalry struct {
	turns               int
	lastTurn, dozeUntil time.Duration
	// dozing says that the latest rest was a doze, so that the next need not wait.
	dozing bool
}

// lost learns from a yield that ended at t.
func (r *rivalry) lost(took, t time.Duration) {
	if took < rivalTurn {
		return
	}
	if t-took-r.lastTurn > rivalGap {
		r.turns = 0
	}
	r.turns, r.lastTurn = r.turns+1, t
	if r.turns == rivalYields {
		r.turns, r.dozeUntil = 0, t+dozeFor
	}
}

// doze waits in the kernel if it can, and reports whether it did. With Cooperative, others need the P.
func (e *Engine) doze(t time.Duration) bool {
	e.dozing = false
	if t >= e.dozeUntil || e.policy.Doze == nil || e.policy.Cooperative {
		return false
	}
	d, ok := e.policy.Doze()
	e.dozing = ok
	if ok {
		e.Unlock()
		d.Wait()
		e.Lock()
		e.restedAt = now()
	}
	return ok
}
