package trace

import (
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Now returns the host's monotonic clock in nanoseconds. It is the same clock for all processes on the host.
func Now() int64 {
	epoch, reading := clock()
	return reading + int64(time.Since(epoch))
}

// clock returns a reading of Go's monotonic clock and the system's reading at that moment. Go's clock is cheaper to
// read, but its zero differs between processes. Of a few tries, the one that took the least time is used.
var clock = sync.OnceValues(func() (epoch time.Time, reading int64) {
	tightest := time.Duration(math.MaxInt64)
	for range 8 {
		var now unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every supported system has it
		if took := time.Since(before); took < tightest {
			tightest, epoch, reading = took, before.Add(took/2), now.Nano()
		}
	}
	return epoch, reading
})

// ClockAhead returns how far another process's Now, which ask fetches, is ahead of this one's. The error is at most
// half the shortest round trip, and the result is exactly zero if the two share a clock.
func ClockAhead(ask func() (int64, error)) (int64, error) {
	const rounds = 16
	least, most := int64(math.MinInt64), int64(math.MaxInt64)
	for range rounds {
		sent := Now()
		theirs, err := ask()
		if err != nil {
			return 0, err
		}
		least, most = max(least, theirs-Now()), min(most, theirs-sent)
	}
	if least <= 0 && 0 <= most {
		return 0, nil
	}
	return least + (most-least)/2, nil
}
