package window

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
	large   assembly
	arrived chan error
}

// Start has consume called for each record that arrives. The goroutine ends when the window or the rank closes.
func (q *Queue) Start(consume func(record []byte) error) {
	c := &consumer{Queue: q, consume: consume, large: assembly{}, arrived: make(chan error, 1)}
	go c.run()
}

func (c *consumer) run() {
	c.w.rank.Engine.Lock()
	var err error
	for err == nil && c.w.state != closed {
		switch end := min(c.w.log.Len(), len(c.w.local)); {
		case end > c.read:
			c.batch(end)
		case c.read > len(c.w.local)/2:
			// A pack is at most half the window, so none waits for room until now.
			err = c.rewind()
		default:
			err = c.sleep()
		}
	}
	if c.w.state == open {
		c.fail(err)
	}
	c.asleep = true
	c.announce()
	c.w.rank.Engine.Unlock()
}

// batch consumes the frames up to end, without the lock.
func (c *consumer) batch(end int) {
	frames := c.w.Local()[c.read:end]
	c.w.lent = true
	c.w.rank.Engine.Unlock()
	var count uint64
	err := errExited
	defer func() {
		exited := errors.Is(err, errExited)
		if p := recover(); p != nil {
			err, exited = fmt.Errorf("the consumer panicked: %v\n%s", p, debug.Stack()), false
		}
		c.w.rank.Engine.Lock()
		c.read, c.w.lent, c.consumed = end, false, c.consumed+count
		c.w.retireUnlessLent()
		c.fail(err)
		c.announce()
		if exited {
			c.w.rank.Engine.Unlock()
			go c.run()
		}
	}()
	count, err = c.deliver(frames)
}

// errExited stands for a call of runtime.Goexit, as by t.FailNow.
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
	rewound, err := c.w.log.RewindFrom(context.Background(), c.read)
	if rewound {
		c.read = 0
	}
	return err
}

// sleep waits for more frames. Polling for them would take the lock from this rank's pushers, and send their packs half empty.
func (c *consumer) sleep() error {
	rank := c.w.rank
	c.w.log.Notify(c.read+1, func(err error) { c.arrived <- err })
	if c.emitted {
		c.emitted = false
		rank.Engine.Release()
	}
	rank.Engine.Push()
	c.asleep = true
	c.announce()
	rank.Engine.Unlock()
	rank.Engine.Wake()
	err := <-c.arrived
	rank.Engine.Lock()
	c.asleep = false
	return err
}
