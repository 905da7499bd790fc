package client

import (
	"context"
	"encoding/binary"

	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A scatterPack gathers entries that share an update, or else the arguments of one procedure, which have to stay in
// order with those. It has a buffer only while it holds some.
type scatterPack struct {
	update datatype.Update
	calls  Calls
	// spareCalls is how many more there is room for.
	spareCalls int
	entries    []byte
	buffer     *pool.Buffer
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
			if opened, err := s.openScatters(ctx, stride); err != nil {
				return err
			} else if opened {
				p.update = u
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

// openScatters sends the pack, and opens one with room for least bytes unless another goroutine has done so meanwhile.
func (s *Stream) openScatters(ctx context.Context, least int) (opened bool, err error) {
	if s.scatters.buffer != nil {
		s.sendScatters()
		s.in.process.Engine.Push()
	}
	if err := s.awaitRoom(ctx); err != nil || s.scatters.buffer != nil {
		return false, err
	}
	buffer := s.newPack(least, s.scatterSize)
	s.scatters = scatterPack{entries: buffer.Bytes[:0:len(buffer.Bytes)], buffer: buffer}
	return true, nil
}

func (s *Stream) sendScatters() {
	p := s.scatters
	if p.buffer == nil {
		return
	}
	var r request
	if p.calls.Procedure != nil {
		r = p.calls.request(p.entries)
	} else {
		r = request{Request: wire.Request{Op: wire.PackedScatter, Update: p.update}, first: p.entries}
		count := len(p.entries) / (datatype.OffsetSize + p.update.Size)
		r.work.Add(count, count*p.update.Size)
	}
	r.buffer = p.buffer
	s.scatters = scatterPack{}
	s.in.held -= cap(p.buffer.Bytes)
	s.submit(&r)
}
