package queue

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
)

// A destination holds what this rank sends to one rank's part of the queue.
type destination struct {
	stream *client.Stream
	// maxBody is the longest body that a frame may have.
	maxBody int
	// backlog holds the emitted frames for which the stream had no credit. forwarding says that a goroutine is sending
	// them.
	backlog    []byte
	forwarding bool
}

func (q *Queue) destination(rank int) (*destination, error) {
	stream, err := q.window.Stream(rank)
	if err != nil {
		return nil, err
	}
	d := &q.destinations[rank]
	d.stream, d.maxBody = stream, q.framing.maxBody(stream.MaxPacked())
	return d, nil
}

// Push sends a record to a rank's consumer, and waits while that is too far behind.
func (q *Queue) Push(ctx context.Context, record []byte, rank int) error {
	if q == nil {
		return errNil
	}
	if uint(rank) >= uint(len(q.destinations)) {
		return q.window.NoMember(rank)
	}
	if err := progress.Err(ctx); err != nil {
		return err
	}
	q.engine.Lock()
	if !q.closing && q.tryPush(&q.destinations[rank], record) {
		q.engine.Unlock()
		return nil
	}
	defer q.engine.Unlock()
	if q.closing {
		return btl.ErrClosed
	}
	d, err := q.destination(rank)
	if err != nil {
		return err
	}
	q.pushers++
	err = q.send(d, record, func(n int) ([]byte, error) { return d.stream.Reserve(ctx, n) })
	q.pushers--
	if q.closing {
		q.wakeWaiters()
	}
	return err
}

// Emit is like Push, but never waits: a record that cannot be sent yet goes to the destination's backlog.
func (q *Queue) Emit(record []byte, rank int) error {
	if q == nil {
		return errNil
	}
	if uint(rank) >= uint(len(q.destinations)) {
		return q.window.NoMember(rank)
	}
	q.engine.Lock()
	defer q.engine.Unlock()
	if q.closing && q.discarding.Load() {
		return btl.ErrClosed
	}
	q.emitted = true
	if d := &q.destinations[rank]; !d.forwarding && q.tryPush(d, record) {
		return nil
	}
	d, err := q.destination(rank)
	if err != nil {
		return err
	}
	return q.send(d, record, func(n int) ([]byte, error) { return q.reserveNow(d, n) })
}

// tryPush adds a record to the open pack, if there is one and it has room.
func (q *Queue) tryPush(d *destination, record []byte) bool {
	if d.stream == nil {
		return false
	}
	frame := d.stream.TryReserve(q.framing.size(len(record)))
	if frame == nil {
		return false
	}
	copy(q.framing.begin(frame, wholeFrame, len(record)), record)
	q.pushed++
	return true
}

// send writes a record to the frames that reserve returns. After an error the consumer will not get it.
func (q *Queue) send(d *destination, record []byte, reserve func(n int) ([]byte, error)) error {
	if len(record) > d.maxBody {
		return q.sendParts(d, record, reserve)
	}
	frame, err := reserve(q.framing.size(len(record)))
	if err != nil {
		return err
	}
	copy(q.framing.begin(frame, wholeFrame, len(record)), record)
	q.pushed++
	return nil
}

func (q *Queue) sendParts(d *destination, record []byte, reserve func(n int) ([]byte, error)) error {
	q.lastLarge++
	var header [partHeader]byte
	binary.LittleEndian.PutUint64(header[:], uint64(q.window.Comm.Rank())<<32|uint64(q.lastLarge))
	binary.LittleEndian.PutUint64(header[8:], uint64(len(record)))
	for part := range slices.Chunk(record, d.maxBody-partHeader) {
		frame, err := reserve(q.framing.size(partHeader + len(part)))
		if err != nil {
			if frame, _ := q.reserveNow(d, q.framing.size(partHeader)); frame != nil { // if the stream has ended, so has the queue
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

// reserveNow returns room for a frame without waiting. That is in the stream if possible, and otherwise in the backlog.
func (q *Queue) reserveNow(d *destination, n int) ([]byte, error) {
	if !d.forwarding {
		if frame, err := d.stream.ReserveNow(n); frame != nil || err != nil {
			return frame, err
		}
		d.forwarding = true
		q.forwarders++
		go q.forward(d)
	}
	d.backlog = append(d.backlog, make([]byte, n)...)
	return d.backlog[len(d.backlog)-n:], nil
}

// forward sends a backlog through its stream. It returns when the backlog is empty or the stream has ended.
func (q *Queue) forward(d *destination) {
	q.engine.Lock()
	defer q.engine.Unlock()
	var err error
	for len(d.backlog) > 0 && err == nil {
		frames := d.backlog
		d.backlog = nil
		err = q.forwardFrames(d.stream, frames)
	}
	q.fail(err)
	d.backlog, d.forwarding = nil, false
	q.forwarders--
	q.wakeWaiters()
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
