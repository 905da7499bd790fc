package window

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/rank"
)

const (
	// DefaultQueueSize is the size of a queue's window, in bytes.
	DefaultQueueSize = 4 << 20
	// minQueueSize leaves a part of a large record some room beside its headers.
	minQueueSize = 256
)

var errNilQueue = errors.New("nil queue")

// A Queue is a window of bytes that is used over and over: pushers append frames, which wait at the worker
// while there is no room, and a goroutine consumes them and rewinds the tail. The rank's lock guards it.
type Queue struct {
	w       *Window
	framing framing
	outlets []outlet
	// pushed counts the records that this rank has issued, and consumed those that its consumer has returned from.
	pushed, consumed uint64
	// lastLarge numbers the records that go in parts.
	lastLarge uint32
	// pushers counts the goroutines that wait in Push, and forwarders those that empty spills.
	pushers, forwarders int
	// emitted says that the consumer may have left records in open packs.
	emitted bool

	// read is how much of the window has been consumed.
	read int
	// asleep says that the consumer waits for the frames after that, or has ended.
	asleep bool
	// discarding makes the consumer's goroutine drop records. It goes on making room, so that no pusher hangs.
	discarding atomic.Bool
	// changed, if not nil, is closed to wake the calls that wait for the goroutines or for each other.
	changed chan struct{}
	// draining says that a call is in its rounds, with which those of another must not mingle.
	draining bool

	// err is the first failure on this rank.
	err     error
	closing bool
}

// OpenQueue creates a queue of records made of o.Type. It consumes nothing until Start.
func OpenQueue(ctx context.Context, parent *rank.Comm, o Options) (*Queue, error) {
	if o.QueueSize <= 0 {
		o.Invalid = cmp.Or(o.Invalid, fmt.Errorf("a queue cannot have %d bytes", o.QueueSize))
	}
	record := o.Type
	o.Type = &datatype.Type{Name: "a queue of " + record.Name, Size: 1, Layout: ^record.Layout}
	o.Len = max(o.QueueSize, minQueueSize)
	w, err := Open(ctx, parent, o)
	if err != nil {
		return nil, err
	}
	w.waitForRoom = true
	return &Queue{w: w, framing: framingFor(record.Size), outlets: make([]outlet, len(w.members))}, nil
}

func (q *Queue) fail(err error) {
	if err != nil {
		q.err = cmp.Or(q.err, err)
		q.discarding.Store(true)
	}
}

func (q *Queue) announce() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// sleepUntil waits for the queue's goroutines. It does not poll, which would take the lock from them.
func (q *Queue) sleepUntil(ctx context.Context, done func() bool) error {
	for !done() {
		if err := progress.Err(ctx); err != nil {
			return err
		}
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed := q.changed
		q.w.rank.Engine.Unlock()
		q.w.rank.Engine.Wake()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		q.w.rank.Engine.Lock()
	}
	return nil
}

// Drain waits until every rank has called it and all records have been consumed.
func (q *Queue) Drain(ctx context.Context) error {
	if q == nil {
		return errNilQueue
	}
	q.w.rank.Engine.Lock()
	defer q.w.rank.Engine.Unlock()
	if q.closing {
		return btl.ErrClosed
	}
	return q.drain(ctx, "Drain")
}

// drain sums the ranks' counts in rounds. Both only grow, and a record counts as pushed before it
// can be consumed, and as consumed only after what it emits counts as pushed. So if one round's sum of
// consumed records is the next round's sum of pushed ones, nothing was under way between the two.
func (q *Queue) drain(ctx context.Context, name string) error {
	// If ctx ends, the first round fails, and with it the other call.
	if q.sleepUntil(ctx, func() bool { return !q.draining }) == nil {
		q.draining = true
		defer func() {
			q.draining = false
			q.announce()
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

// round also shares the consumers' failures, so that all ranks learn the cause in the same round.
func (q *Queue) round(ctx context.Context, name string) (pushed, consumed uint64, err error) {
	call := q.w.comm.Begin(ctx, coll.Signature{Name: name})
	if call.OK() && q.err == nil {
		q.w.failCollective(call, q.settle(ctx))
	}
	le := binary.LittleEndian
	mine, failure := le.AppendUint64(le.AppendUint64(nil, q.pushed), q.consumed), q.err
	if failure != nil {
		mine = append(mine, failure.Error()...)
	}
	for rank, theirs := range coll.Exchange(call, mine) {
		if len(theirs) < 16 {
			call.Fail(btl.ErrProtocol)
			break
		}
		pushed, consumed = pushed+le.Uint64(theirs), consumed+le.Uint64(theirs[8:])
		if len(theirs) > 16 && failure == nil {
			failure = fmt.Errorf("on rank %d: %s", rank, theirs[16:])
		}
	}
	return pushed, consumed, cmp.Or(failure, call.End())
}

// settle waits until this rank has, for the moment, nothing to do. That keeps rounds few.
func (q *Queue) settle(ctx context.Context) error {
	if _, err := q.w.flushAll(ctx); err != nil {
		return err
	}
	return q.sleepUntil(ctx, func() bool { return q.err != nil || q.forwarders == 0 && q.asleep && q.read >= q.w.log.Len() })
}

// Close drains the queue and frees it. Unless ctx ends, the consumer is not running afterwards.
func (q *Queue) Close(ctx context.Context) error {
	if q == nil {
		return errNilQueue
	}
	q.w.rank.Engine.Lock()
	defer q.w.rank.Engine.Unlock()
	if q.closing || q.w.state != open {
		return btl.ErrClosed
	}
	q.closing = true
	_ = q.sleepUntil(ctx, func() bool { return q.pushers == 0 }) // if ctx has ended, drain says so
	drainErr := q.drain(ctx, "closing a queue")
	q.discarding.Store(true)
	waitErr := q.sleepUntil(ctx, func() bool { return !q.w.lent })
	_, closeErr := q.w.close(ctx)
	return cmp.Or(drainErr, waitErr, closeErr)
}
