package progress

import (
	"context"
	"runtime"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// poll polls as the given role until s changes from generation, ctx ends, or the
// transports have been quiet for spin and are armed. The background role, which
// has no signal of its own, stops once it has woken a waiter or one takes over.
func (e *Engine) poll(ctx context.Context, as role, s *Signal, generation uint32, spin time.Duration) {
	e.poller, e.woke = as, false
	if e.sleptAt != 0 {
		e.wokeAt(now(), e.policy.Spin)
	}
	e.disarm()
	e.polls++
	if e.polls%waitsPerCheck == 0 {
		e.postponeTick()
	}
	var quietSince time.Duration
	for untilCheck := e.stride(spin); ; {
		active := e.step()
		if active {
			quietSince = 0
		} else if quietSince != 0 {
			raw.Pause() // only after the first check, because a pause would delay a prompt reply
		}
		if s.generation != generation || (e.woke && as == background) {
			break
		}
		if as == background && e.holding.Load() {
			e.tickIfDue()
		}
		if e.woke || e.contenders.Load() != 0 {
			if ctx.Err() != nil {
				break
			}
			e.yieldLock()
		} else {
			untilCheck--
			if untilCheck != 0 {
				continue
			}
			untilCheck = e.stride(spin)
			if ctx.Err() != nil {
				break
			}
			e.postponeTick()
			if !active && e.idle(&quietSince, spin) && e.arm() {
				e.poller = nobody
				return
			}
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

// yieldLock releases the lock for a moment, so that the goroutines that want it, or were just woken, run first.
func (e *Engine) yieldLock() {
	e.woke = false
	e.Unlock()
	runtime.Gosched()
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
	var never Signal
	for {
		select {
		case <-e.quit:
			return
		case <-e.kick:
			e.Lock()
		case <-e.timer.C:
			if e.holding.Load() {
				e.Lock()
			} else if !e.TryLock() {
				// Most likely a waiter is polling, and is better left undisturbed.
				e.timer.Reset(tick)
				continue
			}
			e.ticking = false
			e.Release()
		}
		if e.poller == nobody && !e.closed {
			// Spinning would take the core from an application that computes.
			var spin time.Duration
			if e.policy.Server || len(e.parked) > 0 {
				spin = e.policy.Spin
			}
			e.poll(context.Background(), background, &never, 0, spin)
		}
		e.Unlock()
	}
}
