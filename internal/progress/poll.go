package progress

import (
	"context"
	"runtime"
	"time"

	"github.com/gorun-hpc/mpi/internal/raw"
)

// Policy says how eagerly an engine polls.
type Policy struct {
	// Spin is how long a waiter goes on polling after the last sign of life.
	Spin time.Duration
	// Crowded says that there are more ranks than cores, so none is likely to be idle.
	Crowded bool
	// Cooperative says that the peers, or the application's other work, are
	// goroutines that need the waiter's P.
	Cooperative bool
	// Server says that nobody will call Wait, so the background goroutine spins in a waiter's place.
	Server bool
}

const (
	// pollsPerCheck is the most polls between two looks at the clock and the context.
	pollsPerCheck = 32
	// waitsPerCheck does the same for waits that end sooner than that.
	waitsPerCheck = 64
	// busySpin is how long a waiter polls before it starts yielding its core.
	busySpin = 4 * time.Microsecond
	// A yield that took slowYield lost the core to a computation. Sleeping then gets
	// it back sooner, because the kernel favours a thread that wakes; so for
	// yieldPause waiters sleep instead, after unyieldingSpin if the peer is likely to have a core of its own.
	unyieldingSpin = 40 * time.Microsecond
	slowYield      = 700 * time.Microsecond
	yieldPause     = 10 * time.Millisecond
	// After handovers yields in a row that each took handover, two pollers are sharing a core. They could go on so
	// beside an idle one, because the kernel looks for that only when a thread wakes. So one sleeps, once in movePause.
	handover  = time.Microsecond
	handovers = 2
	movePause = 500 * time.Microsecond
	// They also yield from the start, until sharedYields yields have found the core free.
	sharedYields = 4
)

var (
	epoch     = time.Now()
	manyCores = runtime.NumCPU() > 1
)

func now() time.Duration { return time.Since(epoch) }

// poll polls as the given role until s changes from generation, ctx ends, or the
// transports have been quiet for spin and are armed. The background role, which
// has no signal of its own, stops once it has woken a waiter or one takes over.
func (e *Engine) poll(ctx context.Context, as role, s *Signal, generation uint32, spin time.Duration) {
	e.poller, e.woke = as, false
	e.disarm()
	if e.polls++; e.polls%waitsPerCheck == 0 {
		e.postponeTick()
	}
	var quietSince time.Duration
	for untilCheck := e.stride(spin); ; {
		active := e.step()
		if active {
			quietSince = 0
		} else {
			raw.Pause()
		}
		if s.generation != generation || (e.woke && as == background) {
			break
		}
		if as == background && e.holding.Load() {
			e.tickIfDue()
		}
		if e.woke || e.contenders.Load() != 0 {
			e.makeWay()
		} else if untilCheck--; untilCheck == 0 {
			untilCheck = e.stride(spin)
			if ctx.Err() != nil {
				break
			}
			e.postponeTick()
			if !active && e.rest(&quietSince, spin) && e.arm() {
				e.poller = nobody
				return
			}
		} else {
			continue
		}
		// The lock may have been away.
		if e.closed || e.poller != as {
			return
		}
		if s.generation != generation {
			break
		}
	}
	e.leave()
}

// stride returns how many polls to make before the next check. Polls that are system
// calls get fewer, or a waiter would keep a shared core for many times busySpin.
func (e *Engine) stride(spin time.Duration) int {
	if e.sharing() || spin == 0 {
		return 1
	}
	return max(1, pollsPerCheck>>e.slowness)
}

// pace adjusts the stride to the time that one took in which nothing happened.
func (e *Engine) pace(took time.Duration) {
	if took > busySpin && pollsPerCheck>>e.slowness > 1 {
		e.slowness++
	} else if took < busySpin/2 && e.slowness > 0 {
		e.slowness--
	}
}

// makeWay lets the goroutines that want the lock, or were just woken, run first.
func (e *Engine) makeWay() {
	e.woke = false
	e.Unlock()
	runtime.Gosched()
	e.Lock()
}

// rest yields the core if the quiet has lasted a little, and reports whether it is time to sleep.
func (e *Engine) rest(quietSince *time.Duration, spin time.Duration) (sleep bool) {
	t := now()
	if *quietSince == 0 {
		*quietSince, e.restedAt = t, t
		return spin == 0
	}
	e.pace(t - e.restedAt)
	e.restedAt = t
	quiet := t - *quietSince
	switch {
	case quiet >= spin:
		return true
	case quiet < busySpin && !e.sharing():
		return false
	case t < e.yieldAfter:
		return quiet >= unyieldingSpin || !e.roomy()
	case e.handedOver >= handovers && t > e.moveAfter && e.roomy():
		e.handedOver, e.moveAfter = 0, t+movePause
		return true
	}
	e.Unlock()
	if e.policy.Cooperative {
		runtime.Gosched()
	} else {
		yieldCore()
	}
	e.Lock()
	if e.restedAt = now(); e.restedAt-t > slowYield {
		e.yieldAfter = e.restedAt + yieldPause
	}
	if e.restedAt-t < handover {
		e.handedOver, e.shared = 0, max(e.shared-1, 0)
	} else if e.handedOver++; e.handedOver >= handovers {
		e.shared = sharedYields
	}
	return false
}

// sharing reports whether others are waiting for this core. Counting cores cannot tell: a rank
// that its launcher has bound sees one, and has it to itself.
func (e *Engine) sharing() bool { return e.shared > 0 || (e.policy.Crowded && e.policy.Cooperative) }

// roomy reports whether a peer can be expected to run on another core.
func (e *Engine) roomy() bool { return manyCores && !e.policy.Crowded }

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
	if e.stepping = false; !quiet {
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
