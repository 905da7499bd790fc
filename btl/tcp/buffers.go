package tcp

// maxSpare bounds the bytes that a module keeps for reuse.
const maxSpare = 8 << 20

// buffers is the memory that a module's connections share. A connection holds a buffer only while it has unsent output
// or part of a frame, so an idle one holds none, however busy it has been.
type buffers struct {
	// scratch takes every read, and is empty again when the read has been parsed.
	scratch []byte
	spare   [][]byte
	// spareBytes is the capacity of spare's elements together.
	spareBytes int
}

// forRead returns n bytes, valid until the next call.
func (b *buffers) forRead(n int) []byte {
	if len(b.scratch) < n {
		b.scratch = make([]byte, n)
	}
	return b.scratch[:n]
}

// take returns an empty buffer to append to, which may be nil.
func (b *buffers) take() []byte {
	last := len(b.spare) - 1
	if last < 0 {
		return nil
	}
	buf := b.spare[last]
	b.spare[last], b.spare = nil, b.spare[:last]
	b.spareBytes -= cap(buf)
	return buf
}

func (b *buffers) recycle(buf []byte) {
	if b.spareBytes+cap(buf) <= maxSpare {
		b.spare = append(b.spare, buf[:0])
		b.spareBytes += cap(buf)
	}
}
