package rdmo

import (
	"bytes"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// These are the operations on a part's memory. Each checks all of its request before it changes anything.

func malformed(req *wire.Request) error {
	return fmt.Errorf("%w: %v with %d bytes", btl.ErrProtocol, req.Op, len(req.Payload))
}

func (s *session) update(mem []byte, req *wire.Request) error {
	u, b, src := req.Update, req.Blocks, req.Payload
	if err := b.Check(len(mem), u.Kind.Size()); err != nil {
		return err
	}
	if u.Op == datatype.NoOp && len(src) != 0 || u.Op != datatype.NoOp && len(src) != b.Bytes() {
		return malformed(req)
	}
	old, err := s.results(req, b.Bytes())
	if err != nil {
		return err
	}
	for i := range b.Count {
		operands, previous := src[:min(len(src), b.Len)], old[:min(len(old), b.Len)]
		u.ApplyPrivate(mem[b.Offset+i*b.Stride:][:b.Len], operands, previous)
		src, old = src[len(operands):], old[len(previous):]
	}
	s.count(req.Counted(), 1, b.Bytes())
	return nil
}

// compareSwap takes the expected element and then the new one.
func (s *session) compareSwap(mem []byte, req *wire.Request) error {
	b := req.Blocks
	if err := b.Check(len(mem), 1); err != nil {
		return err
	}
	if len(req.Payload) != 2*b.Len {
		return malformed(req)
	}
	found, err := s.results(req, b.Len)
	if err != nil {
		return err
	}
	element := mem[b.Offset:][:b.Len]
	if copy(found, element); bytes.Equal(element, req.Payload[:b.Len]) {
		copy(element, req.Payload[b.Len:])
	}
	s.count(req.Counted(), 1, b.Len)
	return nil
}

// gather takes the indices of elements.
func (s *session) gather(mem []byte, req *wire.Request) error {
	u, indices := req.Update, req.Payload
	if u.Op != datatype.NoOp || len(indices)%datatype.OffsetSize != 0 || req.Flags&wire.WantResult == 0 {
		return malformed(req)
	}
	if err := u.CheckIndices(indices, len(mem)); err != nil {
		return err
	}
	dst, err := s.results(req, len(indices)/datatype.OffsetSize*u.Size)
	if err == nil && len(dst) > 0 {
		u.Gather(mem, dst, indices, u.Size)
		s.count(req.Counted(), 1, len(dst))
	}
	return err
}
