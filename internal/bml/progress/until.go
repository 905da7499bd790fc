package progress

import (
	"context"
	"fmt"
	"time"
)

// maxPollUntil ends a PollUntil that unrelated traffic, or a long spin, would keep going.
const maxPollUntil = 10 * time.Millisecond

// A timeLimit is a context for poll that also ends at a given time. It needs no timer.
type timeLimit struct {
	context.Context
	until time.Duration
}

func (l *timeLimit) Err() error {
	if now() > l.until {
		return context.DeadlineExceeded
	}
	return l.Context.Err()
}

// PollUntil polls until done is true, and reports whether it got there. Only a broadcast of s may make done true. It
// never sleeps: it gives up where Wait would, or after maxPollUntil.
func (e *Engine) PollUntil(ctx context.Context, s *Signal, done func() bool, what fmt.Stringer) bool {
	if e.Trace != nil {
		defer e.Trace.Wait(what).End()
	}
	e.Release()
	e.Push()
	if e.poller == application {
		return done()
	}
	e.timeLimit = timeLimit{ctx, now() + maxPollUntil}
	for moved := true; moved && !done() && !e.closed && e.timeLimit.Err() == nil; {
		generation := s.generation
		e.poll(&e.timeLimit, application, s, generation, e.policy.Spin)
		moved = s.generation != generation
	}
	e.timeLimit = timeLimit{}
	return done()
}
