package host

import (
	"context"
	"encoding/binary"

	"github.com/gorun-hpc/mpi/internal/elem"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/slab"
)

// A scatterPack gathers entries that share an update. It has a buffer only while it holds some.
type scatterPack struct {
	update  elem.Update
	entries []byte
	buffer  *slab.Buffer
}

func (p *scatterPack) reset() {
	if p.buffer != nil {
		p.buffer.Free()
		*p = scatterPack{}
	}
}

// Scatter applies u to the elements with the given indices, which the caller has checked, taking the operands from src.
func (s *Stream) Scatter(ctx context.Context, u elem.Update, src []byte, indices []int) error {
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

func (s *Stream) scatter(ctx context.Context, u elem.Update, src []byte, indices []int) error {
	p, stride := &s.scatters, elem.OffsetSize+u.Size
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
		for i, index := range indices {
			entry := entries[16*i:][:16]
			le.PutUint64(entry, uint64(8*index))
			le.PutUint64(entry[8:], le.Uint64(src[8*i:]))
		}
		return
	}
	for i, index := range indices {
		le.PutUint64(entries, uint64(size*index))
		entries = entries[elem.OffsetSize+copy(entries[elem.OffsetSize:], src[size*i:][:size]):]
	}
}

func (s *Stream) openScatters(ctx context.Context, u elem.Update) error {
	if s.scatters.buffer != nil {
		s.sendScatters()
		s.in.node.Push()
	}
	if err := s.awaitCredit(ctx); err != nil {
		return err
	}
	if s.scatters.buffer == nil { // another goroutine may have opened one meanwhile
		size := max(s.packSize, elem.OffsetSize+u.Size)
		buffer := slab.NewBuffer(size)
		s.scatters = scatterPack{u, buffer.Bytes[:0:size], buffer}
		s.hold()
	}
	return nil
}

func (s *Stream) sendScatters() {
	p := &s.scatters
	if len(p.entries) > 0 {
		count := len(p.entries) / (elem.OffsetSize + p.update.Size)
		s.scatterCount.Add(count, count*p.update.Size)
		s.send(&wire.Request{Op: wire.PackedScatter, Update: p.update}, p.entries, nil)
	}
	p.reset()
}
