package sock

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A sender follows Linux's timers. Its packets are answered at once, unless they leave during the cut.
type sender struct {
	cutFrom, cutTo time.Duration
	// next is when the next packet leaves. pause doubles with each, up to maxPause.
	next, pause, maxPause time.Duration
	// full says that the receiver has no room, so that an answer does not end the back-off.
	idle, full bool

	heard time.Duration
	tries uint32
}

func (s *sender) stateAt(now time.Duration, t timing) tcpState {
	for ; s.next <= now; s.next += s.pause {
		answered := s.next < s.cutFrom || s.next >= s.cutTo
		s.tries++
		if answered {
			s.heard, s.tries = s.next, 0
		}
		switch {
		case s.idle && answered:
			s.pause = t.quiet
		case s.idle:
			s.pause = t.probe
		case answered && !s.full:
			s.pause = 100 * time.Millisecond
		default:
			s.pause = min(2*s.pause, s.maxPause)
		}
	}
	return tcpState{silent: now - s.heard, waiting: s.tries > 0, tries: s.tries, idle: s.idle}
}

// noticed returns how long after the cut's start a watch gives up, if it does before the given time.
func (s sender) noticed(t timing, before time.Duration) (time.Duration, bool) {
	var watch silence
	for now, start := time.Duration(0), time.Now(); now < s.cutFrom+before; {
		state := s.stateAt(now, t)
		if watch.lost(start.Add(now), state, t) {
			return now - s.cutFrom, true
		}
		now += t.nextLook(state)
	}
	return 0, false
}

func TestOnlyACutLongerThanTheTimeoutLosesThePeer(t *testing.T) {
	const unbounded = 2 * time.Minute
	random := rand.New(rand.NewPCG(1, 2))
	below := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for range 2000 {
		timeout := time.Second + below([]time.Duration{5 * time.Second, time.Minute, 10 * time.Minute}[random.IntN(3)])
		timing, kind := timingFor(timeout), random.IntN(3)
		s := sender{cutFrom: below(5 * time.Minute), pause: 100 * time.Millisecond, maxPause: unbounded, idle: kind == 0, full: kind == 1}
		if random.IntN(2) == 0 {
			s.maxPause = max(2*timeout/15, time.Second)
		}

		s.cutTo = s.cutFrom + timeout - below(timeout)/time.Duration(1+random.IntN(20))
		after, lost := s.noticed(timing, timeout+3*unbounded)
		require.False(t, lost, "lost after %v of a timeout of %v: %+v", after, timeout, s)

		s.cutTo = time.Hour
		limit := timeout + timeout/2 + 5*time.Second
		if s.maxPause == unbounded && s.full {
			limit += 2 * unbounded
		} else if s.maxPause == unbounded && !s.idle {
			limit += min(timeout+5*time.Second, unbounded)
		}
		_, lost = s.noticed(timing, limit)
		require.True(t, lost, "not lost after %v of a timeout of %v: %+v", limit, timeout, s)
	}
}
