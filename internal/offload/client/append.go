package client

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

// An appendPack gathers records. It has a buffer only while it holds some.
type appendPack struct {
	raw.Pack
	buffer *pool.Buffer
}

func (p *appendPack) reset() {
	if p.buffer != nil {
		p.buffer.Free()
		*p = appendPack{}
	}
}

// MaxPacked returns the size of the largest record that TryReserve and Reserve can take.
func (s *Stream) MaxPacked() int { return min(s.packSize-wire.LengthSize, 1<<16-1) }

// TryReserve appends a record of n bytes if the open pack has room, and returns it
// for the caller to fill before it lets go of the lock. Otherwise it returns nil.
func (s *Stream) TryReserve(n int) []byte { return s.appends.Reserve(n) }

// Reserve is like TryReserve, but opens another pack if need be, after waiting for credit.
func (s *Stream) Reserve(ctx context.Context, n int) ([]byte, error) {
	for {
		if record := s.TryReserve(n); record != nil {
			return record, nil
		}
		if s.appends.buffer != nil {
			s.sendAppends()
			s.in.process.Engine.Push()
		}
		if err := s.awaitCredit(ctx); err != nil {
			return nil, err
		}
		if s.appends.buffer == nil { // another goroutine may have opened one meanwhile
			buffer := pool.NewBuffer(s.packSize)
			s.appends = appendPack{raw.NewPack(buffer.Bytes), buffer}
			s.hold()
		}
	}
}

// ReserveNow is like Reserve, but returns nil instead of waiting.
func (s *Stream) ReserveNow(n int) ([]byte, error) {
	if record := s.TryReserve(n); record != nil {
		return record, nil
	}
	s.sendAppends()
	s.in.process.Engine.Push()
	if s.err == nil && s.creditsDue >= maxCredits {
		return nil, nil
	}
	return s.Reserve(context.Background(), n)
}

func (s *Stream) sendAppends() {
	if records, lengths := s.appends.Parts(); len(lengths) > 0 {
		count := len(lengths) / wire.LengthSize
		s.appendCount.Add(count, len(records))
		s.send(&wire.Request{Op: wire.PackedAppend, Count: uint64(count)}, records, lengths)
	}
	s.appends.reset()
}

// Append appends a record of any size, and returns once it has been copied.
func (s *Stream) Append(ctx context.Context, record []byte) error {
	if len(record) > s.MaxPacked() {
		return s.appendLarge(ctx, &wire.Request{}, record)
	}
	room, err := s.Reserve(ctx, len(record))
	copy(room, record)
	return err
}

// appendLarge sends the record in pieces, as tagged messages that the worker receives straight into the log.
func (s *Stream) appendLarge(ctx context.Context, req *wire.Request, record []byte) error {
	if err := s.awaitCredit(ctx); err != nil {
		return err
	}
	req.Op, req.Count = wire.LargeAppend, s.in.lastLarge+1
	var few [4]*pml.Request
	pieces, err := s.announce(few[:0], record)
	if err == nil {
		var size [8]byte
		binary.LittleEndian.PutUint64(size[:], uint64(len(record)))
		s.sendAppends()
		s.appendCount.Add(1, len(record))
		s.send(req, size[:], nil)
		s.hold()
	}
	// The worker takes all the pieces if the first has not been cancelled, and otherwise none. So only the wait for the
	// first piece may be cut short.
	for _, piece := range pieces {
		if err != nil {
			piece.Cancel(err)
		}
		_, pieceErr := piece.Wait(ctx, piece.Generation())
		err, ctx = cmp.Or(err, pieceErr), context.Background()
	}
	return err
}

// announce starts sending a record's pieces, and appends their requests to the list.
func (s *Stream) announce(list []*pml.Request, record []byte) ([]*pml.Request, error) {
	messages, count := s.in.messages.Context(wire.LargeContext), wire.Pieces(len(record))
	send := messages.SendSync
	if count == 1 {
		send = messages.Send
	}
	for i := range count {
		start, end := wire.Piece(i, len(record))
		s.in.lastLarge++
		piece, err := send(s.worker.ID, pml.Envelope{Source: int32(s.in.process.Self), Tag: s.in.lastLarge}, record[start:end])
		if piece == nil {
			return list, err
		}
		list = append(list, piece)
	}
	return list, nil
}
