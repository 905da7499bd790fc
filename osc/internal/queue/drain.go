package queue

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// Drain waits until every rank has called it and all records have been consumed.
func (q *Queue) Drain(ctx context.Context) error {
	if q == nil {
		return errNil
	}
	q.engine.Lock()
	defer q.engine.Unlock()
	if q.closing {
		return btl.ErrClosed
	}
	return q.drain(ctx, "Drain")
}

// drain detects termination by summing, in rounds, how many records the ranks have pushed and consumed.
//
// Both counts only grow. A record counts as pushed before it can be consumed, and it counts as consumed only after the
// records that it emits count as pushed. So if one round's sum of consumed records equals the next round's sum of
// pushed ones, no record was under way between the two rounds.
func (q *Queue) drain(ctx context.Context, name string) error {
	// If ctx ends during this wait, the first round below fails, which also fails the call that is draining.
	if q.sleepUntil(ctx, func() bool { return !q.draining }) == nil {
		q.draining = true
		defer func() {
			q.draining = false
			q.wakeWaiters()
		}()
	}
	_, before, err := q.round(ctx, name)
	for err == nil {
		var pushed, consumed uint64
		pushed, consumed, err = q.round(ctx, name)
		if pushed == before {
			break
		}
		before = consumed
	}
	return err
}

// round returns the two sums. It also counts the consumers' failures, so that all ranks learn the cause in the same
// round.
func (q *Queue) round(ctx context.Context, name string) (pushed, consumed uint64, err error) {
	call := q.window.Comm.Begin(ctx, coll.Signature{Name: name})
	if call.OK() && q.err == nil {
		q.window.FailCollective(call, q.awaitIdle(ctx))
	}
	sums, failure := []uint64{q.pushed, q.consumed, 0}, q.err
	var text []byte
	if failure != nil {
		sums[2], text = 1, []byte(failure.Error())
	}
	if coll.Allreduce(call, sums, datatype.Sum) && sums[2] > 0 {
		if rank, text := coll.FirstBlob(call, text, failure != nil); rank >= 0 && failure == nil {
			failure = fmt.Errorf("on rank %d: %s", rank, text)
		}
	}
	return sums[0], sums[1], cmp.Or(failure, call.End())
}

// awaitIdle waits until this rank has nothing left to send or to consume for the moment, so that few rounds are needed.
func (q *Queue) awaitIdle(ctx context.Context) error {
	if err := q.window.Flush(ctx); err != nil {
		return err
	}
	return q.sleepUntil(ctx, func() bool {
		return q.err != nil || q.asleep && q.unread(window.Pushed) <= 0 && q.unread(window.Emitted) <= 0
	})
}
