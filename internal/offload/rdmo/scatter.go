package rdmo

import (
	"slices"

	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rma"
)

// maxOutstanding keeps a slow client from making the worker pile up what it forwards.
const maxOutstanding = 16

// packedScatter applies entries to a mapped region. If the region is not mapped it forwards them to the client, because
// only a CPU that maps the memory can update it atomically.
func (s *session) packedScatter(c *client, req *wire.Request, arrival uint64) (done bool, err error) {
	r, err := s.p.region(c, req.Tail.DataKey, arrival)
	if err != nil {
		return true, err
	}
	var count int
	switch {
	case r.Mapped != nil:
		count, err = req.Update.Scatter(r.Mapped, req.Payload)
	case s.outstanding >= maxOutstanding:
		return false, nil
	default:
		count, err = req.Update.CheckEntries(req.Payload, r.Size)
		if err == nil {
			err = s.forward(r, req.Update, req.Payload)
		}
	}
	if err == nil {
		s.count("scatter", count, count*req.Update.Size)
	}
	return true, err
}

func (s *session) forward(r *region, u datatype.Update, entries []byte) error {
	stride := datatype.OffsetSize + u.Size
	perMessage := rma.MaxUpdate(r.Remote) / stride * stride
	if perMessage == 0 || !u.AlignedAt(r.Base) {
		return wire.ErrUnknownOperation
	}
	for batch := range slices.Chunk(entries, perMessage) {
		s.p.Updates.Scatter(r.Remote, u, batch, s.begin(r, wire.PackedScatter))
	}
	s.p.Process.Engine.Push()
	return nil
}

// scatter executes an upstream scatter: plain writes, all checked before the first is made.
func (s *session) scatter(c *client, req *wire.Request, arrival uint64) (done bool, err error) {
	if s.outstanding > 0 { // puts are unordered, and scatters are not
		return false, nil
	}
	if s.p.iovs, err = req.IOVs(s.p.iovs[:0]); err != nil {
		return true, err
	}
	for _, v := range s.p.iovs {
		r, err := s.p.region(c, v.Key, arrival)
		if err == nil {
			_, err = r.Offset(v.Address, len(v.Data))
		}
		if err != nil {
			return true, err
		}
	}
	var unflushed []*region
	for _, v := range s.p.iovs {
		s.count("scatter", 1, len(v.Data))
		r, _ := s.p.regions.Get(v.Key)
		if r.Mapped != nil {
			copy(r.Mapped[v.Address-r.Base:], v.Data)
			continue
		}
		r.Put(slices.Clone(v.Data), int(v.Address-r.Base), s.begin(r, wire.Scatter))
		if !slices.Contains(unflushed, r) {
			unflushed = append(unflushed, r)
		}
	}
	for _, r := range unflushed {
		r.Flush(s.begin(r, wire.Scatter))
	}
	s.p.Process.Engine.Push()
	return true, nil
}

// begin counts an operation on a region as outstanding until the result completes.
func (s *session) begin(r *region, op wire.Op) *operation {
	s.outstanding++
	r.users++
	o := s.p.operationPool.Get()
	*o = operation{s, r, op}
	return o
}

// An operation is a session's access to a region that is not mapped.
type operation struct {
	s  *session
	r  *region
	op wire.Op
}

// Complete implements btl.Completion.
func (o *operation) Complete(err error) {
	s, r, op := o.s, o.r, o.op
	*o = operation{}
	s.p.operationPool.Put(o)
	s.p.enter()
	defer s.p.leave()
	r.users--
	s.finish(op, err)
}
