package progress

import (
	"context"
	"runtime"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// pollsPerCheck is the most polls between two looks at the clock and the context.
const pollsPerCheck = 32

// poll polls as the given role until s changes from generation, ctx ends, or the pacer says to sleep and the
// transports are armed. The background role, which has no signal of its own, stops once it has woken a waiter or one
// takes over.
func (e *Engine) poll(ctx context.Context, as role, s *Signal, generation uint32, limit time.Duration) {
	e.poller, e.woke = as, false
	e.disarm()
	var quiet lull
	for {
		active := e.step()
		if active {
			quiet = lull{}
		} else if quiet.start != 0 {
			raw.Pause()
		}
		e.polls++
		var t time.Duration
		if e.checkDue(active, s.generation != generation, limit) {
			t = now()
			e.postponeTick(t)
			if quiet.start == 0 {
				quiet = lull{t, t}
			}
			if e.stepIdle(t - quiet.start) {
				active, quiet = true, lull{}
			}
		}
		if s.generation != generation || (e.woke && as == background) {
			break
		}
		if as == background && e.holding.Load() {
			e.tickIfDue()
		}
		wanted := e.woke || e.contenders.Load() != 0
		if !wanted && t == 0 {
			continue
		}
		if ctx.Err() != nil {
			break
		}
		if wanted {
			e.yieldLock(active)
		} else if !active && e.pace(&quiet, t, limit) && e.arm() {
			e.poller = nobody
			return
		}
		// The lock may have been released meanwhile, so everything is checked again.
		if e.closed || e.poller != as {
			return
		}
		if s.generation != generation {
			break
		}
	}
	e.leave()
}

// checkDue reports whether a poll is followed by a look at the clock, the context and the idle transports.
func (e *Engine) checkDue(active, ended bool, limit time.Duration) bool {
	switch {
	case e.polls%pollsPerCheck == 0: // the count runs on from wait to wait
		return true
	case !active:
		return limit == 0 || e.pacer.contended()
	}
	// A poll that did something may have taken long. But one that ends a wait is on the path of every message.
	return !ended || e.missedTick.Load() && e.missedTick.Swap(false)
}

// pace does what the pacer says at time t, and reports whether that is to sleep.
func (e *Engine) pace(quiet *lull, t, limit time.Duration) bool {
	next := e.pacer.next(t, *quiet, limit)
	if next != yield {
		return next == sleep
	}
	e.Unlock()
	if e.cooperative {
		runtime.Gosched()
	}
	if !e.policy.InProcess {
		yieldCPU()
	}
	e.Lock()
	quiet.resumed = now()
	e.pacer.yielded(t, quiet.resumed, involuntarySwitches)
	return false
}

// yieldLock releases the lock for a moment, so that the goroutines that want it, or were just woken, run first.
func (e *Engine) yieldLock(active bool) {
	e.woke = false
	e.Unlock()
	runtime.Gosched()
	// A contender that has left the lock lying is not running, and its thread may be waiting for this very CPU.
	// An idle poller would keep that for a whole time slice.
	if !active && e.contenders.Load() != 0 && e.held.Load() == 0 {
		e.yield()
	}
	e.Lock()
}

// leave gives up polling. The caller is likely to be back at once, so the
// transports are armed now only if somebody else is waiting for them.
func (e *Engine) leave() {
	e.poller = nobody
	if len(e.parked) == 0 {
		e.scheduleTick()
	} else if !e.arm() {
		e.Wake()
	}
}

func (e *Engine) arm() bool {
	// Arming may complete operations, and their completions must not poll.
	e.armed, e.stepping = true, true
	quiet := e.src.Arm()
	e.stepping = false
	if !quiet {
		e.disarm()
		e.src.Push()
	}
	return e.armed
}

func (e *Engine) disarm() {
	if e.armed {
		e.armed = false
		e.src.Disarm()
	}
}

// serve is the background goroutine.
func (e *Engine) serve() {
	if e.CPUs != nil {
		_ = proc.BindThread(e.CPUs) // unbound, it is only slower
	}
	var never Signal
	for {
		woken := false
		select {
		case <-e.quit:
			return
		case <-e.kick:
			woken = true
			e.Lock()
		case <-e.timer.C:
			if e.holding.Load() {
				e.Lock()
			} else if !e.TryLock() {
				// Most likely a waiter is polling, and is better left undisturbed.
				e.missedTick.Store(true)
				e.timer.Reset(tick)
				continue
			}
			e.ticking = false
			e.Release()
		}
		if e.poller == nobody && !e.closed {
			// Spinning would take the CPU from an application that computes, and a tick is no sign that more will come.
			var limit time.Duration
			if woken && (e.policy.Server || len(e.parked) > 0) {
				limit = e.policy.Spin
			}
			e.poll(context.Background(), background, &never, 0, limit)
		}
		e.Unlock()
	}
}
