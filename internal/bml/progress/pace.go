package progress

import (
	"runtime"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// Policy says how eagerly an engine polls.
type Policy struct {
	// Spin is how long a waiter goes on polling after the last sign of life.
	Spin time.Duration
	// Crowded says that there are more ranks than cores, so none is likely to be idle.
	Crowded bool
	// Placement, if not nil, returns this rank's index among the ranks that may use the same cores, and the number of
	// ranks to a core. It is called at most once, under the lock.
	Placement func() (index, perCore int)
	// PollSet, if not nil, may offer a wait in the kernel for the next event. It is called under the lock.
	PollSet func() (sock.PollSet, bool)
	// Cooperative says that the peers, or the application's other work, are
	// goroutines that need the waiter's P.
	Cooperative bool
	// Server says that nobody will call Wait, so the background goroutine spins in a waiter's place.
	Server bool
}

const (
	// pollsPerCheck is the most polls between two looks at the clock and the context.
	pollsPerCheck = 32
	// waitsPerCheck is how often the tick is postponed when the waits are too short to reach a check.
	waitsPerCheck = 64
	// busySpin is how long a waiter polls before it starts yielding its core.
	busySpin = 4 * time.Microsecond
	// A yield that takes longer than slowYield has lost the core to a computation. The kernel gives the core back sooner
	// to a thread that wakes than to one that yields, so for the next yieldPause waiters sleep instead of yielding. If
	// the peer is likely to have a core of its own, they first spin for spinWithoutYield.
	spinWithoutYield = 40 * time.Microsecond
	slowYield        = 700 * time.Microsecond
	yieldPause       = 10 * time.Millisecond
	// On a crowded host, any thread that runs briefly makes a yield slow for all the ranks on its core, and sleeping is
	// at its most expensive. There a slow yield counts only if it follows another within slowYieldWindow yields.
	slowYieldWindow = 16
	// keepCoreFor is how long PollUntil spins between yields. In that time a few ranks on another core can each run
	// once.
	keepCoreFor = 10 * time.Microsecond
	// A yield that takes at least handover has let another thread run. After handovers such yields in a row the core
	// counts as shared, and waiters yield without spinning first, until sharedYields yields have found it free.
	handover     = time.Microsecond
	handovers    = 2
	sharedYields = 4
	// The kernel tends to wake a thread on its waker's core, and can then leave both there for milliseconds while
	// another core is idle. So a poller moves itself after moveHandovers handovers in a row. As long as moving does not
	// help, the pause before the next move doubles, from minMovePause up to maxMovePause.
	moveHandovers = 8
	minMovePause  = 200 * time.Microsecond
	maxMovePause  = 100 * time.Millisecond
)

var (
	epoch     = time.Now()
	manyCores = runtime.NumCPU() > 1
)

func now() time.Duration { return time.Since(epoch) }

// pacing is what a poller has learnt about when to spin, yield and sleep.
type pacing struct {
	shortSleeps
	lostTurns
	// yieldAfter is the time before which yielding the CPU is known to cost a whole time slice.
	yieldAfter time.Duration
	// polls counts the times that somebody has become the poller.
	polls uint
	// shared is positive while the core is known to be shared.
	shared int
	// handedOver counts the latest yields that gave the core away; moveAfter is when the poller may next move because of that.
	handedOver           int
	moveAfter, movePause time.Duration
	// checkedAt is when the poller last resumed polling after a check. strideShift is how often its stride has been
	// halved.
	checkedAt   time.Duration
	strideShift uint8
	// home is the core that an even spread gives this rank on a crowded host, and perCore is the number of ranks to a
	// core. Both are zero until the core has been seen to be shared.
	home, perCore int
	// slowYieldMemory counts down from slowYieldWindow after a slow yield.
	slowYieldMemory int
	// keepingCore says that the poller is in PollUntil, where it does not yield before keepCoreUntil.
	keepingCore   bool
	keepCoreUntil time.Duration
	timeLimit     timeLimit
}

// stride returns how many polls to make before the next check. It is smaller when polls are system calls, since a
// waiter would otherwise keep a shared core for much longer than busySpin.
func (e *Engine) stride(spin time.Duration) int {
	if e.sharing() || spin == 0 || e.blocking {
		return 1
	}
	return max(1, pollsPerCheck>>e.strideShift)
}

// adjustStride keeps a stride of empty polls near busySpin, given the time that the last one took.
func (e *Engine) adjustStride(took time.Duration) {
	if took > busySpin && pollsPerCheck>>e.strideShift > 1 {
		e.strideShift++
	} else if took < busySpin/2 && e.strideShift > 0 {
		e.strideShift--
	}
}

// idle is called at each check that finds the transports quiet. Depending on how long they have been so, it lets the
// poller spin on, blocks, or yields the core. It reports whether it is time to sleep.
func (e *Engine) idle(quietSince *time.Duration, spin time.Duration) (sleep bool) {
	t := now()
	if *quietSince == 0 {
		*quietSince, e.checkedAt = t, t
		// On a crowded host, the peer is most likely waiting for this very core.
		if !e.blocking && (!e.policy.Crowded || !e.sharing()) {
			return spin == 0
		}
	}
	e.adjustStride(t - e.checkedAt)
	e.checkedAt = t
	quiet := t - *quietSince
	switch {
	case quiet >= e.scaleByRanks(spin) && (spin == 0 || e.perCore > 0 || e.maySleep(t)):
		return true
	case e.block(t):
		return false
	case quiet < busySpin && !e.sharing(), t < e.keepCoreUntil:
		return false
	case t < e.yieldAfter:
		return quiet >= spinWithoutYield || !e.hasSpareCores()
	}
	move := e.handedOver >= moveHandovers && e.hasSpareCores() && e.mayMove(t)
	home := e.handedOver >= moveHandovers && e.perCore > 0 && e.awayFromHome() && e.mayMove(t)
	e.Unlock()
	switch {
	case e.policy.Cooperative:
		runtime.Gosched()
	case move:
		leaveCore()
	case home:
		moveTo(e.home)
	default:
		yieldCore()
	}
	e.Lock()
	e.checkedAt = now()
	e.learnFromYield(e.checkedAt - t)
	return false
}

// learnFromYield updates what the poller knows about its core from the time that a yield took.
func (e *Engine) learnFromYield(took time.Duration) {
	e.noteYield(took, e.checkedAt)
	if e.keepingCore {
		e.keepCoreUntil = e.checkedAt + keepCoreFor
	}
	if took <= e.scaleByRanks(slowYield) {
		e.slowYieldMemory = max(e.slowYieldMemory-1, 0)
	} else {
		if e.slowYieldMemory > 0 || !e.policy.Crowded {
			e.yieldAfter = e.checkedAt + yieldPause
		}
		e.slowYieldMemory = slowYieldWindow
	}
	if took < handover {
		e.handedOver, e.shared = 0, max(e.shared-1, 0)
		return
	}
	e.handedOver++
	if e.handedOver < handovers {
		return
	}
	e.shared = sharedYields
	if p := &e.policy; e.perCore == 0 && p.Crowded && !p.Cooperative && p.Placement != nil {
		index, perCore := p.Placement()
		e.home, e.perCore = nthCore(index), perCore
	}
}

// mayMove reports whether the pause after the last move is over, and if so starts the next.
func (p *pacing) mayMove(t time.Duration) bool {
	if t < p.moveAfter {
		return false
	}
	if t > p.moveAfter+p.movePause {
		p.movePause = 0
	}
	p.movePause = min(max(2*p.movePause, minMovePause), maxMovePause)
	p.handedOver, p.moveAfter = 0, t+p.movePause
	return true
}

// awayFromHome reports whether this rank is off its home core. The kernel does not even out ranks that only yield,
// and the core with the most ranks sets the pace of the whole job. The count of handovers starts again, so that the
// system call is not made on every yield.
func (e *Engine) awayFromHome() bool {
	e.handedOver = handovers
	return awayFrom(e.home)
}

// scaleByRanks multiplies a limit by the number of ranks that take turns on this core. With n ranks on a core, a
// yield takes n turns, so a fixed limit would put them all to sleep although the job is making progress.
func (e *Engine) scaleByRanks(limit time.Duration) time.Duration {
	if e.shared == 0 || e.perCore == 0 {
		return limit
	}
	return limit * time.Duration(e.perCore)
}

// sharing reports whether others are waiting for this core. The number of cores does not tell, because a rank that
// its launcher has bound sees only one core but has it to itself.
func (e *Engine) sharing() bool { return e.shared > 0 || (e.policy.Crowded && e.policy.Cooperative) }

// hasSpareCores reports whether a peer can be expected to run on another core.
func (e *Engine) hasSpareCores() bool { return manyCores && !e.policy.Crowded }
