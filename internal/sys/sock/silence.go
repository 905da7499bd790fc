package sock

import "time"

// A link counts as cut when the peer's kernel stops answering, so a peer that computes or is
// stopped is never taken for dead. Time alone cannot tell: the kernel doubles the pause between
// retransmissions, so a connection may stay silent long after its link is back. The peer is
// therefore lost only when a packet that left after the timeout has gone unanswered too.
//
// TCP_USER_TIMEOUT goes by time alone, and also ends a connection whose receiver has no room.

// A tcpState is what the kernel tells about an established connection.
type tcpState struct {
	// silent is the time since the peer's kernel was last heard.
	silent time.Duration
	// waiting says that a packet has left since then, and tries changes with each further one.
	waiting bool
	tries   uint32
	// idle says that there is nothing to send but keep-alive probes, which do not back off.
	idle bool
	// shrunk says that the receiver has closed its window on data that was under way.
	shrunk bool
}

// A timing holds the periods that follow from a link's timeout.
type timing struct {
	timeout time.Duration
	// An idle connection is probed after quiet, and then once every probe until it answers.
	quiet, probe time.Duration
	// look spaces the looks at a connection that has been silent for longer than quiet.
	look time.Duration
	// answer is the time allowed for one answer. It includes finding the neighbour's address again.
	answer time.Duration
}

func timingFor(timeout time.Duration) timing {
	// Linux takes whole seconds up to 32767, and sends at most 127 probes.
	seconds := func(d time.Duration) time.Duration {
		return min(max(d.Round(time.Second), time.Second), 9*time.Hour)
	}
	return timing{
		timeout: timeout, quiet: seconds(timeout / 10), probe: seconds(timeout / 60),
		look: max(timeout/60, 50*time.Millisecond), answer: min(timeout/4, time.Second),
	}
}

// nextLook leaves a connection alone until it could have been silent for longer than quiet.
func (t timing) nextLook(state tcpState) time.Duration { return max(t.quiet-state.silent, 0) + t.look }

// A silence follows one connection from its first unanswered packet. Its zero value is one that answers.
type silence struct {
	since time.Time
	// overdue says that the timeout has passed, and tries is the kernel's count at that time.
	overdue bool
	tries   uint32
	// lastTry is when a later packet was seen to have left.
	lastTry time.Time
}

// lost takes in a look at the connection, and reports whether its link counts as cut.
func (s *silence) lost(now time.Time, state tcpState, t timing) bool {
	if state.silent < now.Sub(s.since)+t.quiet/2 {
		*s = silence{}
	}
	switch {
	case s.since.IsZero():
		if state.silent >= t.quiet && (state.waiting || state.idle) {
			s.since = now
		}
	case now.Sub(s.since) < t.timeout:
	case !s.overdue:
		s.overdue, s.tries = true, state.tries
	case s.lastTry.IsZero():
		// The kernel does not count a probe that its own interface drops.
		if state.tries != s.tries || state.idle && now.Sub(s.since) > t.timeout+2*t.probe {
			s.lastTry = now
		}
	default:
		return now.Sub(s.lastTry) >= t.answer
	}
	return false
}
