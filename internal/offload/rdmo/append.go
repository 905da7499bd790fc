package rdmo

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// append executes any of the three kinds of append.
func (s *session) append(c *client, req *request, arrival uint64) (done bool, err error) {
	l, at, err := s.p.log(c, req.Tail, arrival)
	if err != nil {
		return true, err
	}
	l.keepCached = s.stream != 0
	if ready, err := l.open(s, at, &req.Request); !ready {
		return err != nil, err
	}
	defer l.rest()
	room, err := l.room()
	if err != nil {
		return true, err
	}
	switch req.Op {
	case wire.PackedAppend:
		return s.appendPack(l, &req.Request, room)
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

// appendLarge starts receiving a record, unless it is refused or its initiator has cancelled it.
func (s *session) appendLarge(l *log, req *request, room int) error {
	size := req.record.Size()
	switch {
	case req.record.Withdrawn():
	case size <= room && !s.full:
		s.tally(l, 1, 0)
		s.count("append", 1, size)
		l.receive(s, req.record)
		req.record = nil
	case s.stream == 0:
		return wire.ErrFull
	default:
		s.tally(l, 0, 1)
	}
	return nil
}
