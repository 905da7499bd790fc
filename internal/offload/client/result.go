package client

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// handleResult takes the results of the oldest request that has an answer due.
func (s *Stream) handleResult(data []byte) {
	for i := range s.sent {
		if r := &s.requests.Items()[i]; r.answered() {
			if copy(r.results, data); len(data) != r.expected && r.err == nil {
				r.err = fmt.Errorf("%w: %d bytes of results in place of %d", btl.ErrProtocol, len(data), r.expected)
			}
			break
		}
	}
	s.acknowledge()
}

// handleFailure passes a request's error to its caller or, if that has not waited, to the next flush.
func (s *Stream) handleFailure(reply *wire.Reply) {
	i := int(uint16(reply.ID) - s.oldest())
	if i >= s.sent {
		return
	}
	r := &s.requests.Items()[i]
	r.err = r.explain(reply, s.in.process.Name(s.worker.ID))
	if r.done == nil && r.Flags&wire.WantResult == 0 {
		s.report.add(r.err)
	}
}

func (r *request) explain(reply *wire.Reply, worker string) error {
	switch cause := reply.Status.Err(); {
	case errors.Is(cause, wire.ErrPanicked) && r.done != nil:
		return fmt.Errorf("%v %w on argument %d: %s", r.procedure, cause, r.firstCall+reply.Stored, reply.Data)
	case errors.Is(cause, wire.ErrPanicked):
		return fmt.Errorf("%v %w: %s", r.procedure, cause, reply.Data)
	case errors.Is(cause, wire.ErrUnknownProcedure) && r.procedure != nil:
		return fmt.Errorf("%v is a %s here, but the program of %s %s", r.procedure, r.procedure.Signature, worker, reply.Data)
	default:
		return &refusal{string(reply.Data), cause}
	}
}

// Running returns the procedure of the oldest call that the worker has yet to confirm, or nil.
func (s *Stream) Running() *procedure.Procedure {
	for i := range s.requests.Len() {
		if p := s.requests.Items()[i].procedure; p != nil {
			return p
		}
	}
	return nil
}
