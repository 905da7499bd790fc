package window

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
)

// An outlet is the way to one rank's part of a queue.
type outlet struct {
	stream *client.Stream
	// maxBody is the longest body that a frame may have.
	maxBody int
	// spill holds the frames that could not wait for the stream. While spilling, a goroutine forwards them.
	spill    []byte
	spilling bool
}

func (q *Queue) outlet(rank int) (*outlet, error) {
	t, err := q.w.stream(rank)
	if err != nil {
		return nil, err
	}
	t.leave() // a queue's Close waits for its pushers by itself
	o := &q.outlets[rank]
	o.stream, o.maxBody = t.stream, q.framing.maxBody(t.stream.MaxPacked())
	return o, nil
}

// Push sends a record to a rank's consumer, and waits while that is too far behind.
func (q *Queue) Push(ctx context.Context, record []byte, rank int) error {
	if q == nil {
		return errNilQueue
	}
	if m, err := q.w.member(rank); m == nil {
		return err
	}
	if err := progress.Err(ctx); err != nil {
		return err
	}
	q.w.rank.Engine.Lock()
	if !q.closing && q.tryPush(&q.outlets[rank], record) {
		q.w.rank.Engine.Unlock()
		return nil
	}
	defer q.w.rank.Engine.Unlock()
	if q.closing {
		return btl.ErrClosed
	}
	o, err := q.outlet(rank)
	if err != nil {
		return err
	}
	q.pushers++
	err = q.send(o, record, func(n int) ([]byte, error) { return o.stream.Reserve(ctx, n) })
	q.pushers--
	if q.closing {
		q.announce()
	}
	return err
}

// Emit is Push that spills instead of waiting.
func (q *Queue) Emit(record []byte, rank int) error {
	if q == nil {
		return errNilQueue
	}
	if m, err := q.w.member(rank); m == nil {
		return err
	}
	q.w.rank.Engine.Lock()
	defer q.w.rank.Engine.Unlock()
	if q.closing && q.discarding.Load() {
		return btl.ErrClosed
	}
	q.emitted = true
	if o := &q.outlets[rank]; !o.spilling && q.tryPush(o, record) {
		return nil
	}
	o, err := q.outlet(rank)
	if err != nil {
		return err
	}
	return q.send(o, record, func(n int) ([]byte, error) { return q.reserveNow(o, n) })
}

// tryPush adds a record to the open pack, if there is one and it has room.
func (q *Queue) tryPush(o *outlet, record []byte) bool {
	if o.stream == nil {
		return false
	}
	frame := o.stream.TryReserve(q.framing.size(len(record)))
	if frame == nil {
		return false
	}
	copy(q.framing.begin(frame, wholeFrame, len(record)), record)
	q.pushed++
	return true
}

// send writes a record to the frames that reserve returns. After an error the consumer will not get it.
func (q *Queue) send(o *outlet, record []byte, reserve func(n int) ([]byte, error)) error {
	if len(record) > o.maxBody {
		return q.sendParts(o, record, reserve)
	}
	frame, err := reserve(q.framing.size(len(record)))
	if err != nil {
		return err
	}
	copy(q.framing.begin(frame, wholeFrame, len(record)), record)
	q.pushed++
	return nil
}

func (q *Queue) sendParts(o *outlet, record []byte, reserve func(n int) ([]byte, error)) error {
	q.lastLarge++
	var header [partHeader]byte
	binary.LittleEndian.PutUint64(header[:], uint64(q.w.comm.Rank())<<32|uint64(q.lastLarge))
	binary.LittleEndian.PutUint64(header[8:], uint64(len(record)))
	for part := range slices.Chunk(record, o.maxBody-partHeader) {
		frame, err := reserve(q.framing.size(partHeader + len(part)))
		if err != nil {
			if frame, _ := q.reserveNow(o, q.framing.size(partHeader)); frame != nil { // if the stream has ended, so has the queue
				copy(q.framing.begin(frame, abandonFrame, partHeader), header[:])
			}
			return err
		}
		body := q.framing.begin(frame, partFrame, partHeader+len(part))
		copy(body[copy(body, header[:]):], part)
	}
	q.pushed++
	return nil
}

// reserveNow returns room for a frame without waiting: in the stream if it can, and otherwise in the spill.
func (q *Queue) reserveNow(o *outlet, n int) ([]byte, error) {
	if !o.spilling {
		if frame, err := o.stream.ReserveNow(n); frame != nil || err != nil {
			return frame, err
		}
		o.spilling = true
		q.forwarders++
		go q.forward(o)
	}
	o.spill = append(o.spill, make([]byte, n)...)
	return o.spill[len(o.spill)-n:], nil
}

// forward moves a spill to its stream. It ends with the stream at the latest.
func (q *Queue) forward(o *outlet) {
	q.w.rank.Engine.Lock()
	defer q.w.rank.Engine.Unlock()
	var err error
	for len(o.spill) > 0 && err == nil {
		frames := o.spill
		o.spill = nil
		err = q.forwardFrames(o.stream, frames)
	}
	q.fail(err)
	o.spill, o.spilling = nil, false
	q.forwarders--
	q.announce()
}

func (q *Queue) forwardFrames(s *client.Stream, frames []byte) error {
	for len(frames) > 0 {
		_, body := q.framing.parse(frames)
		room, err := s.Reserve(context.Background(), q.framing.size(len(body)))
		if err != nil {
			return err
		}
		frames = frames[copy(room, frames):]
	}
	return nil
}
