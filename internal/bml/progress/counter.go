package progress

import (
	"context"
	"fmt"
)

// A Counter is a btl.Completion that any number of operations share.
type Counter struct {
	signal  Signal
	pending int
	err     error
}

// Add announces n more operations, or with a negative n withdraws some.
func (c *Counter) Add(n int) {
	c.pending += n
	if c.pending == 0 {
		c.signal.Broadcast()
	}
}

// Complete counts one operation as finished, and keeps the first error.
func (c *Counter) Complete(err error) {
	if c.err == nil {
		c.err = err
	}
	c.Add(-1)
}

// Done reports whether no operation is pending.
func (c *Counter) Done() bool { return c.pending == 0 }

// TakeErr returns the first error, and forgets it so that the counter can be reused.
func (c *Counter) TakeErr() error {
	err := c.err
	c.err = nil
	return err
}

// Await waits until c is done. Its error is that of Wait, not of the operations.
func (e *Engine) Await(ctx context.Context, c *Counter, what fmt.Stringer) error {
	for c.pending > 0 {
		if err := e.Wait(ctx, &c.signal, what); err != nil && c.pending > 0 {
			return err
		}
	}
	return nil
}

// CompletionFunc makes a function a btl.Completion, off the fast path.
type CompletionFunc func(err error)

// Complete calls f.
func (f CompletionFunc) Complete(err error) { f(err) }
