package progress

import (
	"context"
	"fmt"
)

// Linger polls until done, which only a broadcast of s makes true, and reports whether it got there.
// It gives up where Wait would sleep. It is for a waiter that many others are waiting for:
// once those that share its core have had their turn, it keeps the core a little for the rest.
func (e *Engine) Linger(ctx context.Context, s *Signal, done func() bool, what fmt.Stringer) bool {
	if e.Trace != nil {
		defer e.Trace.Wait(what).End()
	}
	e.Release()
	e.Push()
	e.lingering = !e.policy.Cooperative
	for moved := true; moved && !done() && !e.closed && e.poller != application; {
		generation := s.generation
		e.poll(ctx, application, s, generation, e.policy.Spin)
		moved = s.generation != generation
	}
	e.lingering, e.lingerUntil = false, 0
	return done()
}
