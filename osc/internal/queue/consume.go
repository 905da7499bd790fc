package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// A consumer is the goroutine that empties this rank's part of a queue.
type consumer struct {
	*Queue
	// consumeAlike is consume for the frames of equal size that come next.
	consumeAlike func(raw.Run) (count int, err error)
	consume      func(record []byte) error
	large        partialRecords
	lanes        [window.Lanes]lane
	// watchErr is why the worker will tell of no more frames.
	watchErr error
	// leave undoes what Start has registered.
	leave func()
}

// A lane is the consumer's state for one lane.
type lane struct {
	// from is the latest senderFrame's.
	from sender
	// watched is the length of which the worker is to tell, or zero. watches numbers those requests.
	watched, watches int
}

// Start has consume called with the handle for each record that arrives. The goroutine ends when the window or the rank
// closes.
func Start[H, T any](q *Queue, handle *H, consume func(*H, []T) error) {
	q.engine.Lock()
	defer q.engine.Unlock()
	remove, hide := q.throttle.Add(&q.throttled), q.rank.Show(q)
	c := &consumer{
		Queue: q, large: partialRecords{}, leave: func() { remove(); hide() },
		consume:      func(record []byte) error { return consume(handle, raw.Slice[T](record)) },
		consumeAlike: func(run raw.Run) (int, error) { return raw.Each(run, handle, consume) },
	}
	q.noteUnread(0)
	go c.run()
}

// Source returns the sender of the record that the consumer has. It needs no lock.
func (q *Queue) Source() int {
	if q == nil {
		return noRank
	}
	return int(q.source.Load())
}

// Describe implements rank.Describer.
func (q *Queue) Describe() (lines []string) {
	if source := q.Source(); source != noRank {
		name := q.rank.Process.Name(q.window.Comm.Members()[source])
		lines = append(lines, "its queue's consumer has not returned from a record of "+name)
	}
	if q.changed != nil {
		lines = append(lines, "waits in Drain or Close for its own part of a queue")
	}
	return lines
}

func (q *Queue) unread(l window.Lane) int { return min(q.window.Logs[l].Len(), q.size) - q.read[l] }

// heldBack reports whether a lane's records have to stay where they are.
func (q *Queue) heldBack(l window.Lane) bool {
	return l == window.Pushed && q.throttle.Shut.Load() && q.throttled.Feeds.Load() && !q.discarding.Load()
}

func (q *Queue) noteUnread(n int) {
	if fullest := &q.rank.Queues.Unread; float64(n)*float64(fullest.Limit) >= float64(fullest.Peak)*float64(q.size) {
		*fullest = trace.Fill{Peak: n, Limit: q.size}
	}
}

func (c *consumer) run() {
	c.engine.Lock()
	c.throttled.Goroutine = raw.Goroutine()
	for c.watchErr == nil && !c.window.IsClosed() {
		emitted, pushed := c.serve(window.Emitted), c.serve(window.Pushed)
		if !emitted && !pushed {
			c.sleep()
		}
	}
	if c.window.IsOpen() {
		c.fail(c.watchErr)
	}
	c.leave()
	c.asleep = true
	c.wakeWaiters()
	c.engine.Unlock()
}

// serve does the next thing that a lane needs, and reports whether there was one.
func (c *consumer) serve(l window.Lane) bool {
	switch unread := c.unread(l); {
	case c.window.IsClosed():
	case unread > 0 && c.heldBack(l):
		return false
	case unread > 0:
		c.noteUnread(unread)
		c.consumeBatch(l, unread)
	case c.read[l] > c.size/2:
		// A pack takes at most half a lane, so none has had to wait for room before this point.
		rewound, err := c.window.Logs[l].RewindFrom(context.Background(), c.read[l])
		if c.watchErr = cmp.Or(c.watchErr, err); rewound {
			c.read[l] = 0
		}
	default:
		return false
	}
	return true
}

// consumeBatch consumes up to n bytes of frames, without the lock.
func (c *consumer) consumeBatch(l window.Lane, n int) {
	b := batch{lane: l, frames: c.window.BeginRead(l)[c.read[l]:][:n], stop: [2]*raw.Flag{&c.discarding, &c.discarding}}
	if l == window.Pushed {
		b.stop[1] = &c.throttle.Shut
	}
	var span *trace.Span
	if r := c.engine.Trace; r != nil {
		span = r.BeginUnlocked(trace.Event{Name: "Consume", Peer: trace.None, Tag: trace.None, Bytes: int64(n)})
	}
	c.engine.Unlock()
	start, err := time.Now(), errExited
	defer func() {
		exited := errors.Is(err, errExited)
		if p := recover(); p != nil {
			err, exited = fmt.Errorf("the consumer panicked: %v\n%s", p, debug.Stack()), false
		}
		c.source.Store(noRank)
		c.engine.Lock()
		if span != nil {
			span.End()
		}
		c.rank.Queues.Consuming += time.Since(start)
		c.read[l], c.consumed = c.read[l]+b.at, c.consumed+b.consumed
		c.window.EndRead()
		c.fail(err)
		c.wakeWaiters()
		if exited {
			c.engine.Unlock()
			go c.run()
		}
	}()
	err = c.deliver(&b)
}

// errExited is the result of a consumer that has called runtime.Goexit, as t.FailNow does.
var errExited = errors.New("the consumer ended its goroutine")

// sleep waits for more frames. It does not poll, because a poller would keep the lock from this rank's senders and
// would send their packs half empty.
func (c *consumer) sleep() {
	if c.throttle.Emitted {
		c.throttle.Emitted = false
		c.engine.Release()
	}
	for l := range window.Lanes {
		if !c.heldBack(l) {
			c.watch(l)
		}
	}
	c.engine.Push()
	c.engine.Watch()
	c.asleep = true
	c.wakeWaiters()
	c.engine.Unlock()
	<-c.throttled.Wake
	c.engine.Lock()
	c.asleep = false
}

// watch has the consumer woken when a lane has grown.
func (c *consumer) watch(l window.Lane) {
	state, n := &c.lanes[l], c.read[l]+1
	if state.watched == n {
		return
	}
	state.watched = n
	state.watches++
	number := state.watches
	c.window.Logs[l].Notify(n, func(err error) {
		if c.watchErr = cmp.Or(c.watchErr, err); number == state.watches {
			state.watched = 0
			c.throttled.Rouse()
			c.engine.MakeWay()
		}
	})
}
