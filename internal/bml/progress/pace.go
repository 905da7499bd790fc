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
	// Seating, if not nil, returns this rank's number among those that have the same cores, and how many of them there are to a core.
	// It is called at most once, under the lock.
	Seating func() (seat, perCore int)
	// Doze, if not nil, may offer a wait in the kernel for the next event. It is called under the lock.
	Doze func() (sock.Doze, bool)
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
	// On a crowded host any passing thread makes a yield slow for all the ranks on its core,
	// and sleeping costs them most. There it takes a second slow one within forgivingYields.
	forgivingYields = 16
	// linger is about how long a few ranks on another core need to have a turn each.
	linger = 10 * time.Microsecond
	// After handovers yields in a row that each took handover, the core is shared, and waiters
	// yield from the start until sharedYields yields have found it free.
	handover     = time.Microsecond
	handovers    = 2
	sharedYields = 4
	// The kernel leaves two pollers on one core for milliseconds beside an idle one, and likes to wake
	// a sleeper onto its waker's. So after moveHandovers in a row one moves itself. The pause before
	// it may do so again doubles, between the two bounds, for as long as moving does not help.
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
	naps
	rivalry
	// yieldAfter is the time before which yielding the CPU is known to cost a whole time slice.
	yieldAfter time.Duration
	// polls counts the times that somebody has become the poller.
	polls uint
	// shared is positive while the core is known to be shared.
	shared int
	// handedOver counts the latest yields that gave the core away; moveAfter is when the poller may next move because of that.
	handedOver           int
	moveAfter, movePause time.Duration
	// restedAt is when the poller last came back from a check, and slowness how often its stride has been halved.
	restedAt time.Duration
	slowness uint8
	// home is a crowded rank's core, and perCore the number of ranks that have that home; zero until a core is seen to be shared.
	home, perCore int
	// suspicion is positive for forgivingYields after a slow one.
	suspicion int
	// lingering says that the poller is in Linger, and lingerUntil when it next yields.
	lingering   bool
	lingerUntil time.Duration
	patience    patience
}

// stride returns how many polls to make before the next check. Polls that are system
// calls get fewer, or a waiter would keep a shared core for many times busySpin.
func (e *Engine) stride(spin time.Duration) int {
	if e.sharing() || spin == 0 || e.dozing {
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

// rest yields the core if the quiet has lasted a little, and reports whether it is time to sleep.
func (e *Engine) rest(quietSince *time.Duration, spin time.Duration) (sleep bool) {
	t := now()
	if *quietSince == 0 {
		*quietSince, e.restedAt = t, t
		// On a crowded host, the peer is most likely waiting for this very core.
		if !e.dozing && (!e.policy.Crowded || !e.sharing()) {
			return spin == 0
		}
	}
	e.pace(t - e.restedAt)
	e.restedAt = t
	quiet := t - *quietSince
	switch {
	case quiet >= e.stretch(spin) && (spin == 0 || e.perCore > 0 || e.maySleep(t)):
		return true
	case e.doze(t):
		return false
	case quiet < busySpin && !e.sharing(), t < e.lingerUntil:
		return false
	case t < e.yieldAfter:
		return quiet >= unyieldingSpin || !e.roomy()
	}
	move := e.handedOver >= moveHandovers && e.roomy() && e.mayMove(t)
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
	e.restedAt = now()
	e.yielded(e.restedAt - t)
	return false
}

// yielded learns from the time that a yield took.
func (e *Engine) yielded(took time.Duration) {
	e.lost(took, e.restedAt)
	if e.lingering {
		e.lingerUntil = e.restedAt + linger
	}
	if took <= e.stretch(slowYield) {
		e.suspicion = max(e.suspicion-1, 0)
	} else {
		if e.suspicion > 0 || !e.policy.Crowded {
			e.yieldAfter = e.restedAt + yieldPause
		}
		e.suspicion = forgivingYields
	}
	if took < handover {
		e.handedOver, e.shared = 0, max(e.shared-1, 0)
	} else if e.handedOver++; e.handedOver >= handovers {
		e.shared = sharedYields
		if p := &e.policy; e.perCore == 0 && p.Crowded && !p.Cooperative && p.Seating != nil {
			seat, perCore := p.Seating()
			e.home, e.perCore = nthCore(seat), perCore
		}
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

// awayFromHome reports whether a crowded rank is off the core that an even spread would give it.
// The kernel leaves ranks that only yield spread unevenly, and the fullest core sets everybody's pace.
func (e *Engine) awayFromHome() bool {
	e.handedOver = handovers
	return awayFrom(e.home)
}

// stretch lengthens a limit by the number of ranks that take turns on this core. Otherwise a few that
// sleep, and are costly to wake, make the others' turns slow enough to send them to sleep too, for good.
func (e *Engine) stretch(limit time.Duration) time.Duration {
	if e.shared == 0 || e.perCore == 0 {
		return limit
	}
	return limit * time.Duration(e.perCore)
}

// sharing reports whether others are waiting for this core. Counting cores cannot tell: a rank
// that its launcher has bound sees one, and has it to itself.
func (e *Engine) sharing() bool { return e.shared > 0 || (e.policy.Crowded && e.policy.Cooperative) }

// roomy reports whether a peer can be expected to run on another core.
func (e *Engine) roomy() bool { return manyCores && !e.policy.Crowded }
