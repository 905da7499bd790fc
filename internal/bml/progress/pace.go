package progress

import "time"

// Policy holds what is known about waiting before the first wait.
type Policy struct {
	// Spin is how long a waiter goes on polling after the last event.
	Spin time.Duration
	// InProcess says that the peers are goroutines of this process.
	InProcess bool
	// OneP says that GOMAXPROCS is 1, so that no other goroutine runs while a waiter polls.
	OneP bool
	// Server says that nobody will call Wait, so the background goroutine spins in a waiter's place.
	Server bool
}

// An action is what a poller does when it has found nothing.
type action uint8

const (
	spin action = iota
	yield
	sleep
)

const (
	// probeEvery is how long a poller that has its CPU to itself spins between yields. Those yields only find out
	// whether that is still so, and are rare enough to cost little even where system calls are slow.
	probeEvery = 50 * time.Microsecond
	// window is how many yields a poller judges together.
	window = 16
	// timeSlice is the least that Linux gives a thread that does not yield.
	timeSlice = 700 * time.Microsecond
	// maxPause is the longest that waiters sleep instead of yielding to a computation. It is worth several time slices.
	maxPause = 30 * time.Millisecond
	// maxYielders is the most ranks on a CPU that wait by yielding. A yield lasts until all the others have had a turn, and
	// Go's monitor thread goes on waking meanwhile, so its cost grows with their number. That of a sleep does not.
	maxYielders = 128
)

// A pacer chooses between spinning, yielding and sleeping. It reads no clock and makes no system call.
type pacer struct {
	// ranksPerCPU is what the ranks' CPU sets say, rounded up.
	ranksPerCPU int
	// shared is what the kernel says: another thread has lately run on this CPU although the poller could have.
	shared bool
	// switches is the kernel's count of involuntary context switches, as it was uncounted yields ago.
	switches  int64
	uncounted int
	// sinceLostSlice counts down from window after a yield that lost a time slice.
	sinceLostSlice int
	// losingSince is when the present run of lost slices began.
	losingSince time.Duration
	// Before yieldFrom, waiters sleep instead of yielding.
	yieldFrom time.Duration
}

// A lull is a stretch of polls that found nothing. Its zero value is one that no check has seen yet.
type lull struct {
	// start is when the first check saw it, and resumed is the later of that and the end of the last yield.
	start, resumed time.Duration
}

// contended reports whether others are waiting for this CPU, most likely the very peer that the poller waits for.
func (p *pacer) contended() bool { return p.shared || p.ranksPerCPU > 1 }

// next decides at time t for a poller that may poll for limit.
func (p *pacer) next(t time.Duration, quiet lull, limit time.Duration) action {
	switch {
	case p.ranksPerCPU > maxYielders:
		return sleep
	case (t-quiet.start)/time.Duration(p.ranksPerCPU) >= limit: // with n ranks on a CPU, each has had 1/n of the time
		return sleep
	case t < p.yieldFrom && p.ranksPerCPU == 1 && t-quiet.start < probeEvery: // the peer may be running elsewhere
		return spin
	case t < p.yieldFrom:
		return sleep
	case p.contended() || t-quiet.resumed >= probeEvery:
		return yield
	}
	return spin
}

// yielded takes in a yield. It calls switches if it needs the kernel's count.
func (p *pacer) yielded(start, end time.Duration, switches func() int64) {
	p.uncounted++
	if p.ranksPerCPU == 1 && (!p.shared || p.uncounted >= window) {
		count := switches()
		// A thread that waits for this CPU gets it on nearly every yield. A few switches are only threads that woke
		// for a moment, as the runtime's monitor does for some milliseconds after every sleep.
		p.shared = 4*(count-p.switches) >= int64(p.uncounted)
		p.switches, p.uncounted = count, 0
	}
	if !p.contended() || end-start < time.Duration(p.ranksPerCPU)*timeSlice {
		p.sinceLostSlice = max(p.sinceLostSlice-1, 0)
		return
	}
	// A thread that computes keeps the CPU for a whole time slice after a yield, but loses it at once to a thread that
	// wakes. So sleeping is quicker there. One lost slice proves little, since any thread may compute for a moment.
	// A computation is expected to go on for as long as it has lasted.
	if p.sinceLostSlice == 0 {
		p.losingSince = start
	} else {
		p.yieldFrom = end + min(end-p.losingSince, maxPause)
	}
	p.sinceLostSlice = window
}
