package queue

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// A destination holds what this rank sends to one rank's part of the queue.
type destination struct {
	streams [window.Lanes]*client.Stream
	// entry is that of the latest senderFrame in the lane of emitted records.
	entry btl.PeerID
}

func (q *Queue) destination(rank int) *destination {
	if q.destinations[rank] == nil {
		q.destinations[rank], q.addressed = new(destination), append(q.addressed, rank)
	}
	return q.destinations[rank]
}

// Push sends a record to a rank's consumer, and waits while that is too far behind. Its fast path repeats tryAdd to
// save a call.
func (q *Queue) Push(ctx context.Context, record []byte, rank int) error {
	if q == nil {
		return errNil
	}
	if uint(rank) >= uint(len(q.destinations)) {
		return q.window.NoMember(rank)
	}
	if err := window.NeedHost(record, nil); err != nil {
		return err
	}
	if !progress.Endless(ctx) {
		if err := progress.Err(ctx); err != nil {
			return err
		}
	}
	if !q.engine.TryLock() {
		return q.pushSlowly(ctx, record, rank, false)
	}
	d := q.destinations[rank]
	if d == nil || d.streams[window.Pushed] == nil || q.closing {
		return q.pushSlowly(ctx, record, rank, true)
	}
	frame := d.streams[window.Pushed].TryReserve(q.framing.size(len(record)))
	if frame == nil {
		return q.pushSlowly(ctx, record, rank, true)
	}
	q.pushed++
	if body := q.framing.begin(frame, wholeFrame, len(record)); raw.IsWords(len(record)) {
		raw.CopyWords(body, record)
	} else {
		copy(body, record)
	}
	q.engine.Unlock()
	return nil
}

func (q *Queue) pushSlowly(ctx context.Context, record []byte, rank int, locked bool) error {
	if !locked {
		q.engine.Lock()
	}
	defer q.engine.Unlock()
	if q.closing {
		return btl.ErrClosed
	}
	if q.tryAdd(q.destination(rank).streams[window.Pushed], record) {
		return nil
	}
	q.pushers++
	err := q.window.Map(ctx, rank)
	if err == nil {
		// A pushed record's entry is the rank that consumes it.
		err = q.send(ctx, record, rank, window.Pushed, q.window.Comm.Members()[rank])
	}
	q.pushers--
	if q.closing {
		q.wakeWaiters()
	}
	return err
}

// Emit is like Push, but never waits. byConsumer says that the caller is known to be this queue's consumer.
func (q *Queue) Emit(record []byte, rank int, byConsumer bool) error {
	if q == nil {
		return errNil
	}
	if uint(rank) >= uint(len(q.destinations)) {
		return q.window.NoMember(rank)
	}
	if err := window.NeedHost(record, nil); err != nil {
		return err
	}
	q.engine.Lock()
	defer q.engine.Unlock()
	if q.closing && q.discarding.Load() {
		return btl.ErrClosed
	}
	var by *client.Consumer
	if byConsumer {
		by = &q.throttled
	}
	d, entry := q.destination(rank), q.throttle.Emitting(by)
	stream := d.streams[window.Emitted]
	if d.entry == entry && q.tryAdd(stream, record) {
		return nil
	}
	if stream == nil {
		q.window.MapSoon(rank)
	}
	d.entry = entry
	return q.send(context.Background(), record, rank, window.Emitted, entry)
}

// Flush sends the open packs.
func (q *Queue) Flush(ctx context.Context) error {
	if q == nil {
		return errNil
	}
	q.engine.Lock()
	defer q.engine.Unlock()
	if q.closing && q.discarding.Load() || !q.window.IsOpen() {
		return btl.ErrClosed
	}
	if err := progress.Err(ctx); err != nil {
		return err
	}
	q.engine.Release()
	q.engine.Watch()
	return q.lost()
}

// lost returns the failure of a destination that may not have got all its records.
func (q *Queue) lost() error {
	if !q.rank.Process.AnyLost() {
		return nil
	}
	for _, rank := range q.addressed {
		for _, s := range q.destinations[rank].streams {
			if s != nil && s.Lost() != nil {
				return fmt.Errorf("rank %d: %w", rank, s.Lost())
			}
		}
	}
	return nil
}

// tryAdd adds a record to a stream's open pack, if there is one and it has room. s may be nil.
func (q *Queue) tryAdd(s *client.Stream, record []byte) bool {
	if s == nil {
		return false
	}
	frame := s.TryReserve(q.framing.size(len(record)))
	if frame == nil {
		return false
	}
	copy(q.framing.begin(frame, wholeFrame, len(record)), record)
	q.pushed++
	return true
}

// An outlet adds frames to a stream, each behind a senderFrame, because each may start a pack.
type outlet struct {
	framing
	stream *client.Stream
	from   sender
}

// maxBody returns the longest body that a frame may have.
func (o outlet) maxBody() int { return o.framing.maxBody(o.stream.MaxPacked() - o.size(senderSize)) }

// frame returns room for a body of n bytes.
func (o outlet) frame(ctx context.Context, kind frameKind, n int) ([]byte, error) {
	room, err := o.stream.Reserve(ctx, o.size(senderSize)+o.size(n))
	if err != nil {
		return nil, err
	}
	return o.fill(room, kind, n), nil
}

func (o outlet) fill(room []byte, kind frameKind, n int) []byte {
	o.from.put(o.begin(room, senderFrame, senderSize))
	return o.begin(room[o.size(senderSize):], kind, n)
}

// abandon tells the consumer that the rest of a record will not come. If the stream has ended, so has the queue.
func (o outlet) abandon(header [partHeader]byte) {
	if room := o.stream.ReserveNow(o.size(senderSize) + o.size(partHeader)); room != nil {
		copy(o.fill(room, abandonFrame, partHeader), header[:])
	}
}

// send sends a record of any size. After an error the consumer will not get it.
func (q *Queue) send(ctx context.Context, record []byte, rank int, lane window.Lane, entry btl.PeerID) error {
	stream, err := q.window.Stream(rank, lane)
	if err != nil {
		return err
	}
	q.destinations[rank].streams[lane] = stream
	o := outlet{q.framing, stream, sender{int32(q.window.Comm.Rank()), entry}}
	if len(record) > o.maxBody() {
		return q.sendParts(ctx, o, record)
	}
	body, err := o.frame(ctx, wholeFrame, len(record))
	if err != nil {
		return err
	}
	copy(body, record)
	q.pushed++
	return nil
}

func (q *Queue) sendParts(ctx context.Context, o outlet, record []byte) error {
	q.lastLarge++
	var header [partHeader]byte
	binary.LittleEndian.PutUint64(header[:], uint64(o.from.source)<<32|uint64(q.lastLarge))
	binary.LittleEndian.PutUint64(header[8:], uint64(len(record)))
	for rest := record; len(rest) > 0; {
		n := min(len(rest), o.maxBody()-partHeader)
		body, err := o.frame(ctx, partFrame, partHeader+n)
		if err != nil {
			if len(rest) < len(record) {
				o.abandon(header)
			}
			return err
		}
		copy(body[copy(body, header[:]):], rest[:n])
		rest = rest[n:]
	}
	q.pushed++
	return nil
}
