package rdmo

import (
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// The texts of these errors leave out the procedure, which the initiator names.
type (
	mismatch string
	panicked procedure.Panic
)

func (m mismatch) Error() string { return string(m) }
func (mismatch) Unwrap() error   { return wire.ErrUnknownProcedure }

func (p *panicked) Error() string { return p.Text }
func (*panicked) Unwrap() error   { return wire.ErrPanicked }

func find(id procedure.ID) (*procedure.Procedure, error) {
	switch p := procedure.Find(id); {
	case p == nil:
		return nil, mismatch("has none of that name")
	case p.Err() != nil:
		return nil, mismatch("cannot use it: " + p.Err().Error())
	case p.ID != id:
		return nil, mismatch("has it with other types, as " + p.Signature)
	default:
		return p, nil
	}
}

// call runs a procedure for each of a request's arguments.
func (s *session) call(r *region, req *wire.Request) error {
	p, err := find(req.Procedure)
	if err != nil {
		return err
	}
	count := int(req.Count)
	if req.Count > wire.MaxCalls || len(req.Payload) != count*p.ArgSize {
		return malformed(req)
	}
	results, err := s.results(req, count*p.ResultSize)
	if err != nil {
		return err
	}
	batch := &s.p.batch
	batch.Part, batch.From, batch.Args, batch.Results, batch.Count = r.Mapped, req.From, req.Payload, results, count
	s.p.Activity.Begin(p, s.initiator, r.client.peer)
	first := p.Run(batch)
	s.p.Activity.End()
	batch.Part, batch.Args = nil, nil // which may be unmapped later
	s.count(req.Counted(), count, len(req.Payload))
	if first != nil {
		return (*panicked)(first)
	}
	return nil
}
