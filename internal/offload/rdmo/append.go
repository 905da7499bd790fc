package rdmo

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/pml"
)

// append executes any of the three kinds of append.
func (s *session) append(c *client, req *wire.Request, arrival uint64) (done bool, err error) {
	l, at, err := s.p.log(c, req.Tail, arrival)
	if err != nil {
		return true, err
	}
	l.keepCached = s.stream != 0
	if ready, err := l.open(s, at, req); !ready {
		return err != nil, err
	}
	defer l.rest()
	room, err := l.room()
	if err != nil {
		return true, err
	}
	switch req.Op {
	case wire.PackedAppend:
		return s.appendPack(l, req, room)
	case wire.LargeAppend:
		return true, s.appendLarge(l, req, room)
	}
	if len(req.Payload) > room {
		return true, wire.ErrFull
	}
	s.count("append", 1, len(req.Payload))
	return true, l.write(s, req.Payload)
}

func (s *session) appendPack(l *log, req *wire.Request, room int) (done bool, err error) {
	records, lengths, err := req.Records()
	if err != nil {
		return true, err
	}
	count, size := int(req.Count), len(records)
	switch {
	case s.full:
		count, size = 0, 0
	case size <= room:
	case req.Flags&wire.WaitForRoom != 0 && size <= l.data.Size:
		l.waiters.add(s)
		s.wantsRoom = true
		if req.Flags&wire.Numbered != 0 && !s.toldNoRoom {
			s.toldNoRoom = true
			s.reply(wire.Reply{Kind: wire.NoRoom})
		}
		return false, nil
	default:
		count, size = wire.Fitting(lengths, room)
		if count == int(req.Count) {
			return true, fmt.Errorf("%w: a pack's lengths fall short of its data", btl.ErrProtocol)
		}
	}
	s.tally(l, count, int(req.Count)-count)
	s.count("append", count, size)
	return true, l.write(s, records[:size])
}

// tally keeps the counts for the next flush. After the first drop the session drops all that follows.
func (s *session) tally(l *log, stored, dropped int) {
	s.counted, s.stored, s.dropped, s.full = l.data, s.stored+stored, s.dropped+dropped, s.full || dropped > 0
}

// announced returns the size of a piece that waits to be received, or -1.
func (s *session) announced(tag uint64) int {
	status, found, _ := s.p.Messages.Context(wire.LargeContext).Peek(s.initiator, s.piece(tag))
	if !found {
		return -1
	}
	return status.Size
}

func (s *session) piece(tag uint64) pml.Pattern {
	return pml.Pattern{Source: int32(s.initiator), Tag: tag}
}

func (s *session) appendLarge(l *log, req *wire.Request, room int) error {
	size, err := req.LargeSize()
	// The pieces were announced first, so the first is missing only if the initiator has cancelled the record.
	if err != nil || s.announced(req.Count) < 0 {
		return err
	}
	switch {
	case size <= room && !s.full:
	case s.stream == 0:
		return wire.ErrFull
	default:
		s.tally(l, 0, 1)
		return nil
	}
	for i := range wire.Pieces(size) {
		if start, end := wire.Piece(i, size); s.announced(req.Count+uint64(i)) != end-start {
			return fmt.Errorf("%w: piece %d of a large append is missing", btl.ErrProtocol, i)
		}
	}
	s.tally(l, 1, 0)
	s.count("append", 1, size)
	l.receive(s, req.Count, size)
	return nil
}

// discardLarge receives and drops the pieces of a record that was not stored, so that its sender stops waiting. For a
// record that was stored, the first piece is gone and it does nothing.
func (s *session) discardLarge(req *wire.Request) {
	size, _ := req.LargeSize()
	for i := 0; i < wire.Pieces(size) && s.announced(req.Count+uint64(i)) >= 0; i++ {
		// With nothing to move, a receive is done at once.
		s.p.Messages.Context(wire.LargeContext).Receive(s.initiator, s.piece(req.Count+uint64(i)), nil).Free()
	}
	s.p.Process.Engine.Push()
}
