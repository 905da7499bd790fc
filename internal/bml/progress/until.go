package progress

import (
	"context"
	"fmt"
	"time"
)

// maxLinger ends a Linger that unrelated traffic, or a long spin, would keep going.
const maxLinger = 10 * time.Millisecond

// A patience is a context for poll that also ends maxLinger after it is first asked.
type patience struct {
	context.Context
	until time.Duration
}

func (p *patience) Err() error {
	if t := now(); p.until == 0 {
		p.until = t + maxLinger
	} else if t > p.until {
		return context.DeadlineExceeded
	}
	return p.Context.Err()
}

// Linger polls until done, which only a broadcast of s makes true, and reports whether it got there.
// It gives up where Wait would sleep, or after maxLinger. It is for a waiter that many others are waiting for:
// once those that share its core have had their turn, it keeps the core a little for the rest.
func (e *Engine) PollUntil(ctx context.Context, s *Signal, done func() bool, what fmt.Stringer) bool {
	if e.Trace != nil {
		defer e.Trace.Wait(what).End()
	}
	e.Release()
	e.Push()
	if e.poller == application {
		return done()
	}
	e.lingering, e.patience = !e.policy.Cooperative, patience{Context: ctx}
	for moved := true; moved && !done() && !e.closed && e.patience.Err() == nil; {
		generation := s.generation
		e.poll(&e.patience, application, s, generation, e.policy.Spin)
		moved = s.generation != generation
	}
	e.lingering, e.lingerUntil, e.patience = false, 0, patience{}
	e.sleptAt = 0 // giving up was no sleep
	return done()
}
