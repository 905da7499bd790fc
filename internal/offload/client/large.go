package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// A largeAppend is what a request in the outbox shares with the call that has lent it a record.
type largeAppend struct {
	// record is nil once the call has returned.
	record []byte
	// sends has one for each time that the request was sent. The worker declines all but the last, as it hands them back.
	sends pool.Queue[*pml.Request]
}

// appendLarge sends a request as the header of an active message, whose data the worker receives straight into the log.
func (s *Stream) appendLarge(ctx context.Context, req wire.Request, record []byte) error {
	if err := s.awaitRoom(ctx); err != nil {
		return err
	}
	// If the record itself were lent to the transport, every caller's small records would have to be on the heap too.
	lent, ok := raw.OffStack(record)
	if !ok {
		lent = make([]byte, len(record))
		copy(lent, record)
	}
	a := &largeAppend{record: lent}
	req.Op = wire.LargeAppend
	s.sendAppends()
	s.submit(&request{Request: req, large: a, work: trace.Count{Ops: 1, Bytes: int64(len(record))}})
	s.hold()
	err := s.awaitTaken(ctx, a)
	a.record = nil
	return err
}

// awaitTaken waits until the worker has taken or discarded a record. It fails only if the record will not be stored, and in
// either case leaves no send under way.
func (s *Stream) awaitTaken(ctx context.Context, a *largeAppend) error {
	for {
		var err error
		for a.sends.Len() == 0 {
			if err = cmp.Or(s.err, err); err != nil {
				return err
			}
			err = s.wait(ctx)
		}
		send := a.sends.Pop()
		if _, err = send.Wait(ctx, send.Generation()); a.sends.Len() == 0 && !errors.Is(err, pml.ErrDeclined) {
			return err
		}
	}
}

// announce sends a large append, and reports true. If its call has given up, it turns the request into one that does nothing.
func (s *Stream) announce(r *request) bool {
	a := r.large
	if a.record == nil {
		r.Op, r.large = wire.Nothing, nil
		return false
	}
	var header [wire.AppendSize]byte
	r.PutHeader(header[:])
	a.sends.Push(s.in.messages.SendActive(s.worker.ID, tags.RDMO, header[:], a.record))
	s.replied.Broadcast()
	return true
}
