// Package frame carries an agent's stream over an output that others write to as well. Whatever a login script leaves
// running shares ssh's standard output with the agent, and may print anything at any time.
//
// A frame is a marker, a length, a checksum and data. It takes one write, which is short enough that the kernel keeps
// it in one piece. The reader skips all that lies between frames.
package frame

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"slices"
)

// A Marker starts each frame of one connection. Being random, it occurs in nobody else's output.
type Marker [16]byte

// NewMarker returns a marker of capital letters and digits.
func NewMarker() Marker { return Marker([]byte(rand.Text())) }

// The byte after the marker tells a frame from a line, which a shell can write.
const (
	isFrame = 0
	isLine  = ' '
)

// After that byte, a frame has 2 bytes of length and 4 of checksum.
const (
	fieldsSize = 2 + 4
	headerSize = len(Marker{}) + 1 + fieldsSize
)

// pipeBuf returns PIPE_BUF.
func pipeBuf() int {
	if runtime.GOOS == "linux" {
		return 4096
	}
	return 512
}

// ErrDamaged says that something on the way has cut into a frame, as a relay may that has a noisy login of its own.
var ErrDamaged = errors.New("other output was mixed into the agent's on its way here: the command that reaches the host must add none")

// A Writer cuts a stream into frames.
type Writer struct {
	w      io.Writer
	marker Marker
	// sum covers all data so far, so that a lost frame shows too.
	sum uint32
	buf []byte
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer, m Marker) *Writer { return &Writer{w: w, marker: m} }

func (w *Writer) Write(p []byte) (n int, err error) {
	for data := range slices.Chunk(p, pipeBuf()-headerSize) {
		w.sum = crc32.Update(w.sum, crc32.IEEETable, data)
		b := append(append(w.buf[:0], w.marker[:]...), isFrame)
		b = binary.BigEndian.AppendUint16(b, uint16(len(data)))
		b = binary.BigEndian.AppendUint32(b, w.sum)
		b = append(b, data...)
		w.buf = b
		if _, err := w.w.Write(w.buf); err != nil {
			return n, err
		}
		n += len(data)
	}
	return n, nil
}

// A Reader picks one connection's lines and frames out of a stream.
type Reader struct {
	r      *bufio.Reader
	marker Marker
	sum    uint32
	// data is what remains of the latest frame. It points into r's buffer.
	data []byte
}

// NewReader returns a Reader that reads from r.
func NewReader(r io.Reader, m Marker) *Reader {
	return &Reader{r: bufio.NewReaderSize(r, 32<<10), marker: m}
}

// Line returns the next line that starts with the marker and a space, without those.
func (r *Reader) Line() (string, error) {
	for {
		kind, err := r.next()
		if err != nil {
			return "", err
		}
		if kind == isLine {
			line, err := r.r.ReadSlice('\n')
			return string(bytes.TrimSpace(line)), err
		}
	}
}

// Read reads the frames' data. A line ends the stream, which others may keep open for much longer.
func (r *Reader) Read(p []byte) (int, error) {
	if len(r.data) == 0 {
		if err := r.readFrame(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.data)
	r.data = r.data[n:]
	return n, nil
}

func (r *Reader) readFrame() error {
	kind, err := r.next()
	if err != nil {
		return err
	}
	if kind == isLine {
		return io.EOF
	}
	fields, err := r.take(fieldsSize)
	if err != nil {
		return err
	}
	size, sum := int(binary.BigEndian.Uint16(fields)), binary.BigEndian.Uint32(fields[2:])
	if kind != isFrame || size > r.r.Size() {
		return ErrDamaged
	}
	data, err := r.take(size)
	if err != nil {
		return err
	}
	if r.sum = crc32.Update(r.sum, crc32.IEEETable, data); r.sum != sum {
		return ErrDamaged
	}
	r.data = data
	return nil
}

// take returns the next n bytes, which are valid until the next read.
func (r *Reader) take(n int) ([]byte, error) {
	b, err := r.r.Peek(n)
	_, _ = r.r.Discard(len(b)) // they are buffered
	return b, err
}

// next skips to the end of the next marker, and returns the byte after it.
func (r *Reader) next() (byte, error) {
	for {
		if _, err := r.r.Peek(len(r.marker)); err != nil {
			return 0, err
		}
		buffered, _ := r.r.Peek(r.r.Buffered())
		if i := bytes.Index(buffered, r.marker[:]); i >= 0 {
			_, _ = r.r.Discard(i + len(r.marker))
			return r.r.ReadByte()
		}
		// The last bytes may be the start of a marker.
		_, _ = r.r.Discard(len(buffered) - len(r.marker) + 1)
	}
}
