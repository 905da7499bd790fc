package progress

import (
	"context"
	"fmt"
	"time"
)

// maxPollUntil ends a PollUntil that unrelated traffic, or a long spin, would keep going.
const maxPollUntil = 10 * time.Millisecond

// A timeLimit is a context for poll that also ends maxPollUntil after its first call of Err. It needs no timer.
type timeLimit struct {
	context.Context
	until time.Duration
}

func (p *timeLimit) Err() error {
	if t := now(); p.until == 0 {
		p.until = t + maxPollUntil
	} else if t > p.until {
		return context.DeadlineExceeded
	}
	return p.Context.Err()
}

// PollUntil polls until done is true, and reports whether it got there. Only a broadcast of s may make done true. It
// never sleeps: it gives up where Wait would, or after maxPollUntil.
//
// It is for a rank that many others are waiting for. After each yield, which gave the ranks on its own core their
// turn, it keeps the core for keepCoreFor, because the messages that it still lacks come from other cores.
func (e *Engine) PollUntil(ctx context.Context, s *Signal, done func() bool, what fmt.Stringer) bool {
	if e.Trace != nil {
		defer e.Trace.Wait(what).End()
	}
	e.Release()
	e.Push()
	if e.poller == application {
		return done()
	}
	e.keepingCore, e.timeLimit = !e.policy.Cooperative, timeLimit{Context: ctx}
	for moved := true; moved && !done() && !e.closed && e.timeLimit.Err() == nil; {
		generation := s.generation
		e.poll(&e.timeLimit, application, s, generation, e.policy.Spin)
		moved = s.generation != generation
	}
	e.keepingCore, e.keepCoreUntil, e.timeLimit = false, 0, timeLimit{}
	e.sleptAt = 0 // the poller gave up, and did not sleep
	return done()
}
