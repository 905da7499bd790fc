package progress

import "time"

const (
	// tick bounds how long held work waits, and how long the transports stay unwatched.
	tick = time.Millisecond
	// lazyTick replaces tick during a long run of waits in which nothing is held. Even a timer that is postponed in time
	// wakes one of the runtime's threads, which takes the core from a poller.
	lazyTick = 4 * tick
)

var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }

// ticker is the state of an engine's timer.
type ticker struct {
	timer   *time.Timer
	ticking bool
	// due is when the timer fires, and lazy says that it was set to lazyTick.
	due  time.Duration
	lazy bool
	// heldLately says that work has been held since the tick was last put off.
	heldLately bool
}

func (t *ticker) set(from, after time.Duration) {
	t.ticking, t.due, t.lazy = true, from+after, after > tick
	t.timer.Reset(after)
}

func (t *ticker) scheduleTick() {
	if !t.ticking {
		t.set(now(), tick)
	}
}

//go:noinline
func (e *Engine) startHolding() {
	e.holding.Store(true)
	e.heldLately = true
	if !e.ticking || e.lazy {
		e.set(now(), tick)
	}
}

// postponeTick keeps the tick from coming while a waiter does its work.
func (e *Engine) postponeTick(t time.Duration) {
	if !e.ticking || e.poller != application || e.holding.Load() {
		return
	}
	switch {
	case e.due-t > tick/2:
	case e.heldLately:
		e.heldLately = false
		e.set(t, tick)
	default:
		e.set(t, lazyTick)
	}
}

// tickIfDue handles the tick while steady traffic keeps the background goroutine in poll, and away from its select.
func (e *Engine) tickIfDue() {
	select {
	case <-e.timer.C:
		e.ticking = false
		e.release()
	default:
	}
}
