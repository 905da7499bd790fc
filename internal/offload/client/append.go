package client

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// An appendPack gathers records. It has a buffer only while it holds some.
type appendPack struct {
	raw.Pack
	buffer *pool.Buffer
}

// MaxPacked returns the size of the largest record that TryReserve and Reserve can take.
func (s *Stream) MaxPacked() int { return min(s.maxPayload-wire.LengthSize, 1<<16-1) }

// TryReserve appends a record of n bytes if the open pack has room, and returns it
// for the caller to fill before it lets go of the lock. Otherwise it returns nil.
func (s *Stream) TryReserve(n int) []byte { return s.appends.Reserve(n) }

// Reserve is like TryReserve, but opens another pack if need be, after waiting for the earlier ones to leave.
func (s *Stream) Reserve(ctx context.Context, n int) ([]byte, error) {
	for {
		if record := s.TryReserve(n); record != nil {
			return record, nil
		}
		if s.appends.buffer != nil {
			s.sendAppends()
			s.in.process.Engine.Push()
		}
		if err := s.awaitRoom(ctx); err != nil {
			return nil, err
		}
		if s.appends.buffer == nil { // another goroutine may have opened one meanwhile
			s.openAppends(n)
		}
	}
}

// ReserveNow is like Reserve, but goes beyond the stream's memory instead of waiting. It returns nil if the stream has
// ended.
func (s *Stream) ReserveNow(n int) []byte {
	if record := s.TryReserve(n); record != nil || s.err != nil {
		return record
	}
	s.sendAppends()
	s.openAppends(n)
	return s.TryReserve(n)
}

func (s *Stream) openAppends(n int) {
	buffer := s.newPack(n+wire.LengthSize, s.packSize)
	s.appends = appendPack{raw.NewPack(buffer.Bytes), buffer}
}

func (s *Stream) sendAppends() {
	if s.appends.buffer == nil {
		return
	}
	r := request{buffer: s.appends.buffer}
	r.first, r.second = s.appends.Parts()
	r.work.Add(len(r.second)/wire.LengthSize, len(r.first))
	r.Op, r.Count = wire.PackedAppend, uint64(r.work.Ops)
	s.appends = appendPack{}
	s.in.held -= cap(r.buffer.Bytes)
	s.submit(&r)
}

// Append appends a record of any size, and returns once it has been copied.
func (s *Stream) Append(ctx context.Context, record []byte) error {
	if len(record) > s.packSize/2 && s.appendAlone(record) {
		return nil
	}
	if len(record) > s.MaxPacked() {
		return s.appendLarge(ctx, wire.Request{}, record)
	}
	room, err := s.Reserve(ctx, len(record))
	copy(room, record)
	return err
}

// appendAlone copies a record straight to a mapped log, and reports whether it could.
func (s *Stream) appendAlone(record []byte) bool {
	if s.shared == nil {
		return false
	}
	s.sendAppends()
	stored := s.requests.Len() == 0 && !s.dropping && s.appendDirectly(record, 1)
	if stored {
		s.mark(wire.Append, len(record))
		s.directCount.Add(1, len(record))
		s.issued()
	}
	s.in.process.Engine.Push()
	return stored
}
