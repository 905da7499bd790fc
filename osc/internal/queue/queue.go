// Package queue implements the queues of package osc on bytes: streams of records, in bounded memory, from any rank
// to a consumer on each rank.
//
// A queue is built on a window (see window.Backing) that it uses over and over. Senders append frames to it, in one
// lane for pushed records and one for emitted ones. A goroutine on the target consumes them and then rewinds the lane's
// tail. Frames that find no room wait, at the target's DPU worker or at their sender, until then.
//
// Exported methods take the rank's lock themselves, and fail on a nil queue.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

const (
	// DefaultSize is the default size of a rank's part of a queue, in bytes.
	DefaultSize = 4 << 20
	// minSize is the least size at which a frame still has room for data after its headers.
	minSize = 256
	// noRank is mpi.NoRank.
	noRank = -1
)

var errNil = errors.New("nil queue")

// A Queue is one rank's view of a queue. The rank's lock guards it.
type Queue struct {
	engine  *progress.Engine
	framing framing
	// destinations has an entry for each rank, which is nil until this one sends there. addressed lists those ranks.
	destinations []*destination
	addressed    []int
	rank         *rank.Rank
	throttle     *client.Throttle
	window       window.Backing
	// size is that of each of this rank's lanes, in bytes.
	size int
	// pushed counts the records that this rank has issued, and consumed those that its consumer has returned from.
	pushed, consumed uint64
	// lastLarge is the number of the latest record that was sent in parts.
	lastLarge uint32
	// pushers counts the goroutines that wait in Push.
	pushers int

	// read is how much of each lane has been consumed.
	read [window.Lanes]int
	// source is the sender of the record that the consumer has, or noRank.
	source atomic.Int32
	// throttled is the consumer as the throttle sees it.
	throttled client.Consumer
	// asleep says that the consumer is waiting for more frames, or has ended.
	asleep bool
	// discarding makes the consumer's goroutine drop records. It still rewinds the tail, so that no sender hangs.
	discarding raw.Flag
	// changed, if not nil, is closed by wakeWaiters to wake the calls that are in sleepUntil.
	changed chan struct{}
	// draining says that a Drain or Close is running its rounds. Another call has to wait, or their collectives would
	// mix.
	draining bool

	// err is the first failure on this rank.
	err     error
	closing bool
}

// Open creates a queue of records made of o.Type, with size bytes on this rank. It consumes nothing until Start.
func Open(ctx context.Context, parent *rank.Comm, o window.Options, size int) (*Queue, error) {
	if size <= 0 || size > math.MaxInt/8 {
		o.Invalid = cmp.Or(o.Invalid, fmt.Errorf("a queue cannot have %d bytes", size))
	}
	record := o.Type
	o.Type = &datatype.Type{Name: "a queue of " + record.Name, Size: 1, Layout: ^record.Layout}
	o.Len = (max(size, minSize) + 7) &^ 7 // the second lane is aligned too
	w, err := window.OpenBacking(ctx, parent, o)
	if err != nil {
		return nil, err
	}
	owner := parent.Owner()
	q := &Queue{
		engine: owner.Engine, rank: owner, throttle: owner.Initiator.Throttle, window: w, size: o.Len,
		framing: framingFor(record.Size), destinations: make([]*destination, len(parent.Members())),
		throttled: client.Consumer{Wake: make(chan struct{}, 1)},
	}
	q.source.Store(noRank)
	return q, nil
}

// fail records this rank's first failure, after which records are dropped. It ignores nil.
func (q *Queue) fail(err error) {
	if err != nil {
		q.err = cmp.Or(q.err, err)
		q.discard()
	}
}

// discard has the consumer's goroutine drop all records, those that the throttle holds back included.
func (q *Queue) discard() {
	q.discarding.Store(true)
	q.throttled.Rouse()
}

func (q *Queue) wakeWaiters() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// sleepUntil waits until done returns true. It sleeps instead of polling, because a poller would keep the lock from the
// goroutines that it waits for.
func (q *Queue) sleepUntil(ctx context.Context, done func() bool) error {
	for !done() {
		if err := progress.Err(ctx); err != nil {
			return err
		}
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed := q.changed
		q.engine.Unlock()
		q.engine.Wake()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		q.engine.Lock()
	}
	return nil
}

// Close drains the queue and frees it. Unless ctx ends, the consumer is not running afterwards.
func (q *Queue) Close(ctx context.Context) error {
	if q == nil {
		return errNil
	}
	defer shm.Collect()
	q.engine.Lock()
	defer q.engine.Unlock()
	if q.closing || !q.window.IsOpen() {
		return btl.ErrClosed
	}
	q.closing = true
	_ = q.sleepUntil(ctx, func() bool { return q.pushers == 0 }) // if ctx has ended, drain says so
	drainErr := q.drain(ctx, "closing a queue")
	q.discard()
	waitErr := q.sleepUntil(ctx, func() bool { return !q.window.Reading() })
	closeErr := q.window.Close(ctx)
	return cmp.Or(drainErr, waitErr, closeErr)
}
