package window

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Strides describes Count blocks of Len elements, whose starts are Local apart in a buffer and Remote apart in a window.
type Strides struct {
	Count, Len, Local, Remote int
}

// fits reports whether the blocks, a stride apart, lie within n elements.
func (s Strides) fits(stride, n int) bool {
	return s.Len <= n && (s.Count == 1 || stride <= (n-s.Len)/(s.Count-1))
}

// blocks is Strides in bytes, placed in a buffer and in a window.
type blocks struct {
	Strides
	buf []byte
	at  int
}

func (b *blocks) local(i int) []byte { return b.buf[i*b.Local:][:b.Len] }
func (b *blocks) remote(i int) int   { return b.at + i*b.Remote }

// blocks checks strides against a rank's part and against buf, which holds n elements, and converts them to bytes.
func (w *Window) blocks(buf []byte, n, rank, off int, s Strides) (*member, blocks, error) {
	m, err := w.span(rank, off, 0)
	switch {
	case m == nil:
	case onDevice(buf):
		err = refuse(buf, nil)
	case s.Count < 0 || s.Len < 0 || s.Count > 1 && min(s.Local, s.Remote) < s.Len:
		err = fmt.Errorf("strides %+v are negative, or shorter than a block", s)
	case s.Count == 0 || s.Len == 0:
		return m, blocks{}, nil
	case !s.fits(s.Local, n):
		err = fmt.Errorf("strides %+v reach beyond a buffer of %d elements", s, n)
	case !s.fits(s.Remote, int(m.Len)-off):
		err = fmt.Errorf("%w: strides %+v at offset %d, in a window of %d", btl.ErrRange, s, off, m.Len)
	default:
		if s.Local == s.Len && s.Remote == s.Len {
			s.Count, s.Len = 1, s.Count*s.Len
		}
		size := w.typ.Size
		return m, blocks{Strides{s.Count, s.Len * size, s.Local * size, s.Remote * size}, buf, off * size}, nil
	}
	return nil, blocks{}, err
}

// column reports whether blocks are single elements that are better packed than moved one by one.
func (t *target) column(b *blocks) bool {
	return t.remote.Mapped == nil && t.m.Kind == btl.HostMemory && b.Count > 1 && b.Len == t.w.typ.Size && t.w.typ.Update(datatype.Replace).Whole()
}

// PutStrided copies blocks of src, which holds n elements, to a rank's part.
func (w *Window) PutStrided(ctx context.Context, src []byte, n, rank, off int, s Strides) error {
	m, b, err := w.blocks(src, n, rank, off, s)
	if m == nil {
		return err
	}
	if mapped := m.mapped.Load(); mapped != nil && progress.Err(ctx) == nil {
		for i := range b.Count {
			copy((*mapped)[b.remote(i):], b.local(i))
		}
		runtime.KeepAlive(mapped)
		return nil
	}
	return w.moveBlocks(ctx, putting, b, rank)
}

// moveBlocks is PutStrided or GetStrided through the transport.
func (w *Window) moveBlocks(ctx context.Context, d direction, b blocks, rank int) error {
	if w.resident {
		return w.moveBlocksResident(ctx, d, b, rank)
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	switch t, err := w.reach(ctx, rank); {
	case err != nil:
		return err
	case !t.column(&b):
		return t.inBatches(ctx, b.Count, maxUnderWay, func(c *call, i int) { t.start(d, b.local(i), b.remote(i), c.next()) })
	case d == putting:
		return t.putColumn(ctx, &b)
	default:
		return t.getColumn(ctx, &b)
	}
}

func (t *target) putColumn(ctx context.Context, b *blocks) error {
	c := t.begin()
	defer c.end()
	stride := datatype.OffsetSize + b.Len
	scratch := pool.NewBuffer(min(b.Count, rma.MaxUpdate(t.remote)/stride) * stride)
	defer scratch.Free()
	for i := 0; i < b.Count; {
		entries := scratch.Bytes[:0]
		for ; i < b.Count && len(entries) < len(scratch.Bytes); i++ {
			entries = append(binary.LittleEndian.AppendUint64(entries, uint64(b.remote(i))), b.local(i)...)
		}
		t.w.rank.Updates.Scatter(t.remote, t.w.typ.Update(datatype.Replace), entries, nil)
		t.remote.Puts.Add(1, len(entries)/stride*b.Len)
		t.issued(&t.updates)
		if err := t.awaitRoom(ctx); err != nil {
			return err
		}
	}
	return nil
}

// GetStrided fills blocks of dst, which holds n elements, from a rank's part.
func (w *Window) GetStrided(ctx context.Context, dst []byte, n, rank, off int, s Strides) error {
	m, b, err := w.blocks(dst, n, rank, off, s)
	if m == nil {
		return err
	}
	if mapped := m.mapped.Load(); mapped != nil && progress.Err(ctx) == nil {
		for i := range b.Count {
			copy(b.local(i), (*mapped)[b.remote(i):])
		}
		if m.stillMapped(mapped) {
			return nil
		}
	}
	return w.moveBlocks(ctx, getting, b, rank)
}

func (t *target) getColumn(ctx context.Context, b *blocks) error {
	scratch := pool.NewBuffer(b.Count * b.Len)
	defer scratch.Free()
	numbers := pool.NewBuffer(b.Count * raw.Size[int]())
	defer numbers.Free()
	offs := raw.Slice[int](numbers.Bytes)
	for i := range offs {
		offs[i] = b.remote(i) / b.Len
	}
	if err := t.gather(ctx, scratch.Bytes, offs); err != nil {
		return err
	}
	for i := range b.Count {
		copy(b.local(i), scratch.Bytes[i*b.Len:])
	}
	return nil
}
