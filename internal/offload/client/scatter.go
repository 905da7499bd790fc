package client

import (
	"context"
	"encoding/binary"

	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A scatterPack gathers entries that share an update. It has a buffer only while it holds some.
type scatterPack struct {
	update  datatype.Update
	entries []byte
	buffer  *pool.Buffer
}

func (p *scatterPack) reset() {
	if p.buffer != nil {
		p.buffer.Free()
		*p = scatterPack{}
	}
}

// Scatter applies u to the elements with the given indices, which the caller has checked, taking the operands from src.
func (s *Stream) Scatter(ctx context.Context, u datatype.Update, src []byte, indices []int) error {
	part := u.Narrow()
	if part == u {
		return s.scatter(ctx, u, src, indices)
	}
	parts := make([]int, u.Size/part.Size)
	for i, index := range indices {
		for j := range parts {
			parts[j] = index*len(parts) + j
		}
		if err := s.scatter(ctx, part, src[i*u.Size:][:u.Size], parts); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) scatter(ctx context.Context, u datatype.Update, src []byte, indices []int) error {
	p, stride := &s.scatters, datatype.OffsetSize+u.Size
	for n := s.directSize / stride; n > 0 && len(indices) >= n; src, indices = src[n*u.Size:], indices[n:] {
		if err := s.scatterDirectly(ctx, u, src, indices[:n]); err != nil {
			return err
		}
	}
	for len(indices) > 0 {
		n := len(indices)
		if room := cap(p.entries) - len(p.entries); n*stride > room {
			n = room / stride
		}
		if n == 0 || p.update != u {
			if err := s.openScatters(ctx, u); err != nil {
				return err
			}
			continue
		}
		at := len(p.entries)
		p.entries = p.entries[:at+n*stride]
		fillEntries(p.entries[at:], u.Size, src, indices[:n])
		src, indices = src[n*u.Size:], indices[n:]
	}
	return nil
}

// scatterDirectly writes a request's entries straight into the transport, so that the worker starts on them at once.
func (s *Stream) scatterDirectly(ctx context.Context, u datatype.Update, src []byte, indices []int) error {
	if err := s.awaitCredit(ctx); err != nil {
		return err
	}
	s.sendScatters()
	s.scatterCount.Add(len(indices), len(indices)*u.Size)
	fillEntries(s.begin(&wire.Request{Op: wire.PackedScatter, Update: u}, len(indices)*(datatype.OffsetSize+u.Size)), u.Size, src, indices)
	s.worker.End(tags.RDMO)
	s.issued()
	s.in.process.Engine.Push()
	return nil
}

func fillEntries(entries []byte, size int, src []byte, indices []int) {
	le := binary.LittleEndian
	if size == 8 {
		for ; len(indices) >= 2 && len(entries) >= 32 && len(src) >= 16; indices, entries, src = indices[2:], entries[32:], src[16:] {
			a, b, x, y := uint64(8*indices[0]), uint64(8*indices[1]), le.Uint64(src), le.Uint64(src[8:])
			le.PutUint64(entries, a)
			le.PutUint64(entries[8:], x)
			le.PutUint64(entries[16:], b)
			le.PutUint64(entries[24:], y)
		}
	}
	for i, index := range indices {
		le.PutUint64(entries, uint64(size*index))
		entries = entries[datatype.OffsetSize+copy(entries[datatype.OffsetSize:], src[size*i:][:size]):]
	}
}

func (s *Stream) openScatters(ctx context.Context, u datatype.Update) error {
	if s.scatters.buffer != nil {
		s.sendScatters()
		s.in.process.Engine.Push()
	}
	if err := s.awaitCredit(ctx); err != nil {
		return err
	}
	if s.scatters.buffer == nil { // another goroutine may have opened one meanwhile
		size := max(s.packSize, datatype.OffsetSize+u.Size)
		buffer := pool.NewBuffer(size)
		s.scatters = scatterPack{u, buffer.Bytes[:0:size], buffer}
		s.hold()
	}
	return nil
}

func (s *Stream) sendScatters() {
	p := &s.scatters
	if len(p.entries) > 0 {
		count := len(p.entries) / (datatype.OffsetSize + p.update.Size)
		s.scatterCount.Add(count, count*p.update.Size)
		s.send(&wire.Request{Op: wire.PackedScatter, Update: p.update}, p.entries, nil)
	}
	p.reset()
}
