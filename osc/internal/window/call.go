package window

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
)

// A call is the completion of the operations that one method starts on a target.
type call struct {
	progress.Counter
	t *target
	// word and bytes receive small results, so that the caller's variables can stay on its stack.
	word  uint64
	bytes [8]byte
	// span has the operations on a resident part.
	span client.Span
}

func (t *target) begin() *call {
	c := t.w.calls.Get()
	c.t = t
	t.calls++
	return c
}

// next announces one more operation, and returns its completion.
func (c *call) next() btl.Completion {
	c.Add(1)
	return &c.Counter
}

// wait waits for the operations. If ctx ends it withdraws what it can and waits for the rest,
// so that no buffer is touched afterwards.
func (c *call) wait(ctx context.Context) error {
	rank := c.t.w.rank
	err := rank.Engine.Await(ctx, &c.Counter, c.t)
	if err != nil {
		c.Add(-c.t.cancel(&c.Counter, c.span))
		_ = rank.Engine.Await(context.Background(), &c.Counter, c.t) // fails only if the rank closes, which ends them too
	}
	opErr := c.TakeErr()
	if opErr != nil && errors.Is(opErr, btl.ErrKeyRevoked) {
		c.t.recordFailure(opErr) // the target may have done its part of the last fence before it gave up
	}
	if err == nil {
		return opErr
	}
	return err
}

// cancel withdraws what it can of the operations that would complete done, and returns their number.
func (t *target) cancel(done btl.Completion, span client.Span) int {
	if t.w.resident {
		return t.streams[Pushed].Withdraw(span)
	}
	return t.remote.Cancel(done) + t.w.rank.Updates.Cancel(done)
}

func (c *call) end() {
	t := c.t
	t.leave()
	if c.Done() {
		t.w.calls.Put(c)
	}
}

// leave ends a call that was counted in t.calls.
func (t *target) leave() {
	t.calls--
	if t.w.state != open {
		t.finished.Broadcast()
		if t.w.state == closed {
			t.close()
		}
	}
}

// finish is wait and then end.
func (c *call) finish(ctx context.Context) error {
	defer c.end()
	return c.wait(ctx)
}
