package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// A consumer is the goroutine that empties this rank's part of a queue.
type consumer struct {
	*Queue
	consume func(record []byte) error
	large   partialRecords
	arrived chan error
}

// Start has consume called for each record that arrives. The goroutine ends when the window or the rank closes.
func (q *Queue) Start(consume func(record []byte) error) {
	c := &consumer{Queue: q, consume: consume, large: partialRecords{}, arrived: make(chan error, 1)}
	go c.run()
}

func (c *consumer) run() {
	c.engine.Lock()
	var err error
	for err == nil && !c.window.IsClosed() {
		end := min(c.window.Log.Len(), c.size)
		switch {
		case end > c.read:
			c.consumeBatch(end)
		case c.read > c.size/2:
			// A pack takes at most half the window, so none has had to wait for room before this point.
			err = c.rewind()
		default:
			err = c.sleep()
		}
	}
	if c.window.IsOpen() {
		c.fail(err)
	}
	c.asleep = true
	c.wakeWaiters()
	c.engine.Unlock()
}

// consumeBatch consumes the frames up to end, without the lock.
func (c *consumer) consumeBatch(end int) {
	frames := c.window.BeginRead()[c.read:end]
	c.engine.Unlock()
	var count uint64
	err := errExited
	defer func() {
		exited := errors.Is(err, errExited)
		if p := recover(); p != nil {
			err, exited = fmt.Errorf("the consumer panicked: %v\n%s", p, debug.Stack()), false
		}
		c.engine.Lock()
		c.read, c.consumed = end, c.consumed+count
		c.window.EndRead()
		c.fail(err)
		c.wakeWaiters()
		if exited {
			c.engine.Unlock()
			go c.run()
		}
	}()
	count, err = c.deliver(frames)
}

// errExited is the result of a consumer that has called runtime.Goexit, as t.FailNow does.
var errExited = errors.New("the consumer ended its goroutine")

func (c *consumer) deliver(frames []byte) (count uint64, err error) {
	for len(frames) > 0 && !c.discarding.Load() {
		kind, record := c.framing.parse(frames)
		size := c.framing.size(len(record))
		if kind != wholeFrame {
			if record, err = c.large.add(kind, record); err != nil {
				return count, err
			}
		}
		frames = frames[size:]
		if record == nil {
			continue
		}
		if err := c.consume(record); err != nil {
			return count, fmt.Errorf("the consumer failed: %w", err)
		}
		count++
	}
	return count, nil
}

func (c *consumer) rewind() error {
	rewound, err := c.window.Log.RewindFrom(context.Background(), c.read)
	if rewound {
		c.read = 0
	}
	return err
}

// sleep waits for more frames. It does not poll, because a poller would keep the lock from this rank's senders and
// would send their packs half empty.
func (c *consumer) sleep() error {
	c.window.Log.Notify(c.read+1, func(err error) { c.arrived <- err })
	if c.emitted {
		c.emitted = false
		c.engine.Release()
	}
	c.engine.Push()
	c.asleep = true
	c.wakeWaiters()
	c.engine.Unlock()
	c.engine.Wake()
	err := <-c.arrived
	c.engine.Lock()
	c.asleep = false
	return err
}
