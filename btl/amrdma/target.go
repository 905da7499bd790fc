package amrdma

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
)

// putTarget stores puts. They get no reply of their own: the next flush reports on them.
type putTarget struct{ m *Module }

// destination returns the region of a piece and its place there, which is nil if the piece is to be dropped.
func (t putTarget) destination(p btl.Piece) (*region, []byte) {
	// A lost peer's locks have been passed on, so its late puts would overwrite the next holder's.
	if t.m.anyAbandoned && t.m.peer(p.From).link.Err() != nil {
		return nil, nil
	}
	r, place, _ := t.m.span(p.ID, int(p.Offset), p.Size)
	return r, place
}

func (t putTarget) Place(p btl.Piece) []byte {
	r, place := t.destination(p)
	if r != nil && r.device != nil {
		return r.device.place(p)
	}
	return place
}

func (t putTarget) Placed(p btl.Piece) error {
	switch r, ok := t.m.regions.Get(p.ID); {
	case !ok:
	case btl.CheckRange(int(p.Offset), p.Size, len(r.bytes)) != nil:
		if r.outOfRange == nil {
			r.outOfRange = map[btl.PeerID]bool{}
		}
		r.outOfRange[p.From] = true
	case r.device != nil:
		_, place := t.destination(p)
		r.device.placed(p, place)
	}
	return nil
}

type flushTarget struct{ m *Module }

func (flushTarget) Place(btl.Piece) []byte { return nil }

func (t flushTarget) Placed(p btl.Piece) error {
	var err error
	if r, ok := t.m.regions.Get(p.Offset); !ok {
		err = btl.ErrKeyRevoked
	} else if r.outOfRange[p.From] {
		delete(r.outOfRange, p.From)
		err = btl.ErrRange
	} else if r.device != nil {
		err = r.device.lost[p.From]
	}
	reply(t.m.peer(p.From).link, p.ID, err, 0, nil)
	return nil
}

// serve handles a request.
func (m *Module) serve(from btl.PeerID, msg []byte) error {
	req, err := parseRequest(msg)
	if err != nil {
		return err
	}
	p := m.peer(from)
	if p.link.Err() != nil {
		return nil
	}
	switch req.kind {
	case kindAtomic:
		var old uint64
		err := btl.ErrKeyRevoked
		if r, ok := m.regions.Get(req.region); ok && r.device != nil {
			err = btl.ErrMemoryKind
		} else if ok {
			old, err = direct.Region(r.bytes).Apply(req.atomic, req.offset)
		}
		reply(p.link, req.op, err, old, nil)
	case kindGet:
		switch r, data, err := m.span(req.region, req.offset, req.length); {
		case err == nil && r.device != nil:
			r.serveDeviceGet(p, &req, data)
		case len(data) <= protocols.MaxShortGet:
			reply(p.link, req.op, err, 0, data)
		default:
			s := m.newService(p, req.op)
			s.source = r
			s.source.lent++
			p.link.Stream(link.Transfer{Class: link.OneSided, Tag: tags.EmulatedGetData, ID: req.op, Data: data, To: req.distances, Done: s})
		}
	case kindPutByGet, kindGetByPut:
		m.serveReversed(p, &req)
	default:
		return fmt.Errorf("%w: one-sided request of kind %d", btl.ErrProtocol, req.kind)
	}
	return nil
}

// serveReversed moves data between a region and the origin's buffer with the transport's own put or get.
func (m *Module) serveReversed(p *peer, req *request) {
	s := m.newService(p, req.op)
	r, data, err := m.span(req.region, req.offset, req.length)
	if err == nil && m.native != nil && m.reaches(r, len(data)) {
		s.origin, err = m.native.Resolve(p.Peer, req.key)
	}
	if err != nil {
		s.origin = nil
		s.Complete(err)
		return
	}
	s.held = r
	s.held.holds++
	if getter, ok := s.origin.(btl.Getter); ok && req.kind == kindPutByGet && aligned(m.nativeCaps.GetAlignment, data, 0) {
		getter.Get(data, 0, s)
	} else if putter, ok := s.origin.(btl.Putter); ok && req.kind == kindGetByPut && aligned(m.nativeCaps.PutAlignment, data, 0) {
		s.unflushed = putter
		putter.Put(data, 0, s)
	} else {
		s.Complete(btl.ErrUnreachable)
	}
}

// A service is a request whose reply has to wait for its data.
type service struct {
	m         *Module
	link      *link.Link
	op        uint64
	origin    btl.Remote
	unflushed btl.Putter
	// held is the region that a native operation is reading or writing.
	held *region
	// source is the region that the link is sending from. If the region is revoked meanwhile, source becomes nil and cut
	// is set.
	source *region
	cut    bool
}

func (m *Module) newService(p *peer, op uint64) *service {
	s := m.servicePool.Get()
	*s = service{m: m, link: p.link, op: op}
	return s
}

func (s *service) Complete(err error) {
	if putter := s.unflushed; putter != nil && err == nil {
		s.unflushed = nil
		putter.Flush(s)
		return
	}
	if s.origin != nil {
		s.origin.Close()
	}
	if s.source != nil {
		s.source.lent--
	} else if s.cut {
		err = btl.ErrKeyRevoked
	}
	// Data that has gone out whole is its own reply, which saves a packet.
	if s.source == nil || err != nil {
		reply(s.link, s.op, err, 0, nil)
	}
	held := s.held
	s.m.servicePool.Put(s)
	if held != nil {
		held.release(err)
	}
}
