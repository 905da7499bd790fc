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
	// yieldsPerCount is how many yields a poller on a shared CPU makes before it asks the kernel again.
	yieldsPerCount = 16
	// timeSlice is the least that Linux gives a thread that does not yield.
	timeSlice = 700 * time.Microsecond
	// minBackoff and maxBackoff bound the number of waits that sleep instead of yielding to a computation.
	minBackoff, maxBackoff = 64, 4096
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
	// The next sleeps waits sleep instead of yielding. backoff is what sleeps will be when a time slice is next lost.
	sleeps, backoff int
}

// contended reports whether others are waiting for this CPU, most likely the very peer that the poller waits for.
func (p *pacer) contended() bool { return p.shared || p.ranksPerCPU > 1 }

// next decides for a poller that has seen nothing for quiet, has not yielded for spun, and may poll for limit.
func (p *pacer) next(quiet, spun, limit time.Duration) action {
	switch {
	case quiet/time.Duration(p.ranksPerCPU) >= limit: // with n ranks on a CPU, each has had 1/n of the time
		return sleep
	case p.sleeps > 0 && p.ranksPerCPU == 1 && quiet < probeEvery:
		return spin
	case p.sleeps > 0:
		p.sleeps--
		return sleep
	case p.contended() || spun >= probeEvery:
		return yield
	}
	return spin
}

// yielded takes in a yield that lasted took. It calls switches if it needs the kernel's count.
func (p *pacer) yielded(took time.Duration, switches func() int64) {
	p.uncounted++
	if p.ranksPerCPU == 1 && (!p.shared || p.uncounted >= yieldsPerCount) {
		count := switches()
		p.shared, p.switches, p.uncounted = count != p.switches, count, 0
	}
	// A thread that computes keeps the CPU for a whole time slice after a yield, but loses it at once to a thread that
	// wakes. So sleeping is quicker there. One lost slice proves little, since any thread may compute for a moment.
	if p.contended() && took >= time.Duration(p.ranksPerCPU)*timeSlice {
		p.sleeps, p.backoff = p.backoff, min(4*p.backoff+minBackoff, maxBackoff)
	} else if p.backoff > 0 {
		p.backoff--
	}
}
