package osc

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/osc/internal/queue"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// A Queue streams records, each a slice of T of any length, from any rank to a consumer on
// any rank. They travel as appends do, but in bounded memory.
// Its methods are safe from any goroutine.
type Queue[T any] struct {
	q *queue.Queue
	// inConsumer marks the handle that the consumer gets. Calls that wait for consumers fail on it, because they could
	// deadlock.
	inConsumer bool
}

var errInConsumer = errors.New("a consumer must not wait for its queue: it may only call Emit")

// NewQueue returns a queue with a consumer on each rank of c. It is collective, and if it fails on any rank it fails on all.
//
// consume is called for each record that comes to this rank, one at a time, on a goroutine of its own, perhaps before
// NewQueue has returned. The record is valid only until consume returns, and q is for calling Emit and Source. If consume fails or
// panics, this rank drops all later records, and Drain fails on every rank.
func NewQueue[T any](ctx context.Context, c *mpi.Comm, consume func(q *Queue[T], record []T) error, opts ...Option) (*Queue[T], error) {
	if c.Size() == 0 {
		return nil, wrap.Op("NewQueue", errNilComm)
	}
	o := configure[T](window.Options{}, opts)
	if consume == nil {
		o.window.Invalid = errors.New("nil consumer")
	}
	q, err := queue.Open(ctx, (*rank.Comm)(c), o.window, o.queueSize)
	if err != nil {
		return nil, wrap.Op("NewQueue", err)
	}
	queue.Start(q, &Queue[T]{q, true}, consume)
	return &Queue[T]{q: q}, nil
}

func (q *Queue[T]) inner() *queue.Queue {
	if q == nil {
		return nil
	}
	return q.q
}

// Push sends a copy of record to a rank's consumer, and waits while that rank's queue is full.
// One rank's pushes to another are consumed in order. After an error the record is not consumed.
func (q *Queue[T]) Push(ctx context.Context, record []T, rank int) error {
	if q != nil && q.inConsumer {
		return wrap.Rank("Push to", rank, errInConsumer)
	}
	return wrap.Rank("Push to", rank, q.inner().Push(ctx, raw.Bytes(record), rank))
}

// Emit is Push for consumers. It never waits, so two full queues cannot deadlock: what finds no room
// stays on this rank until there is some. While more than 4 MiB stay, the consumers that they come from
// get no pushed records, so that Push waits. Emitted records keep their order among themselves.
func (q *Queue[T]) Emit(record []T, rank int) error {
	return wrap.Rank("Emit to", rank, q.inner().Emit(raw.Bytes(record), rank, q != nil && q.inConsumer))
}

// Flush makes what this rank has pushed or emitted leave now, and not within a millisecond.
// It does not wait for the consumers. Records for a full queue leave when that has room.
func (q *Queue[T]) Flush(ctx context.Context) error { return wrap.Op("Flush", q.inner().Flush(ctx)) }

// Source returns, in the consumer, the rank that pushed or emitted the record.
// While the consumer is not running it returns mpi.NoRank.
func (q *Queue[T]) Source() int { return q.inner().Source() }

// Drain returns once every rank has called it and all records, emitted ones included, have been consumed.
// It is collective, and may be repeated.
//
// The caller may then read what its consumer wrote, until some rank pushes again:
// put a barrier between that reading and the next pushes.
func (q *Queue[T]) Drain(ctx context.Context) error {
	if q != nil && q.inConsumer {
		return wrap.Op("Drain", errInConsumer)
	}
	return wrap.Op("Drain", q.inner().Drain(ctx))
}

// Close is a last Drain, after which the queue is gone whatever the error. It is collective.
// It fails after a Drain that has failed, since records may then be lost.
func (q *Queue[T]) Close(ctx context.Context) error {
	if q != nil && q.inConsumer {
		return wrap.Op("Close", errInConsumer)
	}
	return wrap.Op("Close", q.inner().Close(ctx))
}
