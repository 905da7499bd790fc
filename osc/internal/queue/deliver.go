package queue

import (
	"fmt"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// A batch is the frames that a consumer works on without the lock.
type batch struct {
	lane   window.Lane
	frames []byte
	// at is the offset of the next frame, and consumed counts the records before it.
	at       int
	consumed uint64
	// Either flag ends the batch early.
	stop [2]*raw.Flag
}

func (c *consumer) deliver(b *batch) error {
	c.setSender(b.lane, c.lanes[b.lane].from)
	for b.at < len(b.frames) && !c.heldBack(b.lane) {
		if c.discarding.Load() {
			b.at = len(b.frames)
			break
		}
		kind, body := c.framing.parse(b.frames[b.at:])
		var err error
		if kind == wholeFrame {
			size := c.framing.size(len(body))
			var count int
			count, err = c.consumeAlike(raw.Run{Frames: b.frames[b.at:], Stride: size, Skip: int(c.framing), Len: len(body), Stop: b.stop})
			b.at, b.consumed = b.at+count*size, b.consumed+uint64(count)
		} else {
			var record []byte
			if record, err = c.unwrap(b.lane, kind, body); err != nil {
				return err
			}
			b.at += c.framing.size(len(body))
			if record != nil {
				err = c.consume(record)
				b.consumed++
			}
		}
		if err != nil {
			return fmt.Errorf("the consumer failed: %w", err)
		}
	}
	return nil
}

// unwrap takes a frame that is not a whole record, and returns the record that it completes, if any.
func (c *consumer) unwrap(l window.Lane, kind frameKind, body []byte) ([]byte, error) {
	if kind != senderFrame || len(body) != senderSize {
		return c.large.add(kind, body)
	}
	from := parseSender(body)
	if uint(from.source) >= uint(len(c.destinations)) || uint(from.entry) >= uint(c.rank.Process.Ranks) {
		return nil, errBadFrame
	}
	c.setSender(l, from)
	return nil, nil
}

func (c *consumer) setSender(l window.Lane, from sender) {
	c.lanes[l].from = from
	c.source.Store(from.source)
	c.throttle.Entry.Store(int32(from.entry))
}
