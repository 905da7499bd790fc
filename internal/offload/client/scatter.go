package client

import (
	"context"
	"encoding/binary"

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
	if err := s.awaitRoom(ctx); err != nil {
		return err
	}
	if s.scatters.buffer == nil { // another goroutine may have opened one meanwhile
		buffer := s.newPack(datatype.OffsetSize+u.Size, s.scatterSize)
		s.scatters = scatterPack{u, buffer.Bytes[:0:len(buffer.Bytes)], buffer}
	}
	return nil
}

func (s *Stream) sendScatters() {
	p := s.scatters
	if p.buffer == nil {
		return
	}
	r := request{Request: wire.Request{Op: wire.PackedScatter, Update: p.update}, first: p.entries, buffer: p.buffer}
	count := len(p.entries) / (datatype.OffsetSize + p.update.Size)
	r.work.Add(count, count*p.update.Size)
	s.scatters = scatterPack{}
	s.in.held -= cap(p.buffer.Bytes)
	s.submit(&r)
}
