package rdmo

import (
	"slices"

	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rma"
)

// maxForwarded keeps a slow client from making the worker pile up the scatters that it sends on.
const maxForwarded = 1 << 20

// mayForward reports whether n more bytes may go to a client now. If not, s is resumed later.
func (s *session) mayForward(c *client, n int) bool {
	if c.forwarded == 0 || c.forwarded < maxForwarded && s.p.Budget.Allows(n, c.forwarded) {
		return true
	}
	c.forwarders.add(s)
	return false
}

// packedScatter applies entries to a mapped region. If the region is not mapped it forwards them to the client, because
// only a CPU that maps the memory can update it atomically.
func (s *session) packedScatter(c *client, req *wire.Request, arrival uint64) (done bool, err error) {
	r, err := s.p.region(c, req.Tail.DataKey, arrival)
	if err != nil {
		return true, err
	}
	var count int
	switch {
	case r.part != nil && !s.enterPart(r.part, req):
		return false, nil
	case r.part != nil:
		count, err = req.Update.ScatterPrivate(r.Mapped, req.Payload)
	case r.Mapped != nil:
		count, err = req.Update.Scatter(r.Mapped, req.Payload)
	case !s.mayForward(c, len(req.Payload)):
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
		s.p.Updates.Scatter(r.Remote, u, batch, s.begin(r, wire.PackedScatter, len(batch)))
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
	forwards := false
	for _, v := range s.p.iovs {
		r, err := s.p.region(c, v.Key, arrival)
		if err == nil {
			_, err = r.Offset(v.Address, len(v.Data))
		}
		if err != nil {
			return true, err
		}
		forwards = forwards || r.Mapped == nil
	}
	if forwards && !s.mayForward(c, len(req.Payload)) {
		return false, nil
	}
	var unflushed []*region
	for _, v := range s.p.iovs {
		s.count("scatter", 1, len(v.Data))
		r, _ := s.p.regions.Get(v.Key)
		if r.Mapped != nil {
			copy(r.Mapped[v.Address-r.Base:], v.Data)
			continue
		}
		r.Put(slices.Clone(v.Data), int(v.Address-r.Base), s.begin(r, wire.Scatter, len(v.Data)))
		if !slices.Contains(unflushed, r) {
			unflushed = append(unflushed, r)
		}
	}
	for _, r := range unflushed {
		r.Flush(s.begin(r, wire.Scatter, 0))
	}
	s.p.Process.Engine.Push()
	return true, nil
}

// begin counts an operation that takes n bytes to a region as outstanding until the result completes.
func (s *session) begin(r *region, op wire.Op, n int) *operation {
	o := s.p.operationPool.Get()
	*o = operation{s, r, op, n + entryCost}
	s.outstanding++
	r.users++
	r.client.forwarded += o.cost
	s.p.Budget.Add(o.cost)
	return o
}

// An operation is a session's access to a region that is not mapped.
type operation struct {
	s    *session
	r    *region
	op   wire.Op
	cost int
}

// Complete implements btl.Completion.
func (o *operation) Complete(err error) {
	s, r, op, cost := o.s, o.r, o.op, o.cost
	*o = operation{}
	s.p.operationPool.Put(o)
	s.p.enter()
	defer s.p.leave()
	r.users--
	c := r.client
	c.forwarded -= cost
	s.p.Budget.Add(-cost)
	if c.forwarded > 0 {
		c.forwarders.resume(1)
	} else { // no later completion would resume the others
		c.forwarders.resume(c.forwarders.Len())
	}
	s.finish(op, err)
}
