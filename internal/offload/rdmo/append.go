package rdmo

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/progress"
	"github.com/gorun-hpc/mpi/pml"
)

// append executes any of the three kinds of append.
func (s *session) append(c *client, req *wire.Request, queued bool) (done bool, err error) {
	l, data, err := s.p.log(c, req.Tail, queued)
	if err != nil {
		return true, err
	}
	if ready, err := l.open(s, data, req.Op == wire.LargeAppend); !ready {
		return err != nil, err
	}
	offset, err := data.offset(l.next, 0)
	if err != nil {
		l.release(s)
		return true, err
	}
	room := data.size - offset
	switch req.Op {
	case wire.PackedAppend:
		return s.appendPack(l, req, room)
	case wire.LargeAppend:
		s.appendLarge(l, req.Count, room)
		return true, nil
	}
	if len(req.Payload) > room {
		return true, wire.ErrFull
	}
	s.count("append", 1, len(req.Payload))
	l.write(s, req.Payload)
	return true, nil
}

func (s *session) appendPack(l *log, req *wire.Request, room int) (done bool, err error) {
	records, lengths, err := req.Records()
	if err != nil {
		return true, err
	}
	count, size := int(req.Count), len(records)
	switch {
	case s.full != nil:
		count, size = 0, 0
	case size <= room:
	case req.Flags&wire.WaitForRoom != 0 && size <= l.data.size:
		l.wait(s)
		return false, nil
	default:
		if count, size = wire.Fitting(lengths, room); count == int(req.Count) {
			return true, fmt.Errorf("%w: a pack's lengths fall short of its data", btl.ErrProtocol)
		}
		s.full = l.data
	}
	s.stored, s.dropped = s.stored+count, s.dropped+int(req.Count)-count
	s.count("append", count, size)
	l.write(s, records[:size])
	return true, nil
}

func (s *session) largePattern(tag uint64) (*pml.Context, pml.Pattern) {
	return s.p.Messages.Context(wire.LargeContext), pml.Pattern{Source: int32(s.initiator), Tag: tag}
}

// appendLarge receives a record straight into its place, while the log holds all other appends back.
func (s *session) appendLarge(l *log, tag uint64, room int) {
	messages, pattern := s.largePattern(tag)
	// The message was sent first, so it is missing only if the initiator has cancelled it.
	status, found, _ := messages.Peek(s.initiator, pattern)
	if !found || s.full != nil || status.Size > room {
		if found {
			s.full = l.data
			s.dropped++
		}
		l.release(s)
		return
	}
	record := l.beginReceive(status.Size)
	s.outstanding++
	r := messages.Receive(s.initiator, pattern, record)
	r.Notify(progress.CompletionFunc(func(err error) {
		defer s.p.run()
		r.Free()
		if err == nil {
			s.stored++
			s.count("append", 1, len(record))
		}
		l.endReceive(s, record, err)
		s.finish(wire.LargeAppend, err)
	}))
}

// discardLarge releases the sender of a record that has not been taken.
func (s *session) discardLarge(tag uint64) {
	messages, pattern := s.largePattern(tag)
	if _, found, _ := messages.Peek(s.initiator, pattern); found {
		messages.Receive(s.initiator, pattern, nil).Free() // with nothing to move, it is done at once
	}
}
