package trace

import (
	"cmp"
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

const (
	header  = `{"displayTimeUnit":"ns","traceEvents":[`
	trailer = "\n]}\n"
	// flushFrom bounds the text that waits to be written.
	flushFrom = 1 << 20
	// pipePatience is how long a pipe's reader may hold up a write once the job is over.
	pipePatience = 10 * time.Second
)

// A document is a JSON file that grows by events. A regular file is whole after
// every write, because each ends with a trailer that the next overwrites.
type document struct {
	file    *os.File
	regular bool
	text    []byte
	started bool
	// room is how much more the events may take.
	room int64
	// settled is the length that is there to stay, and length the whole.
	settled, length int64
	err             error
	hurried         atomic.Bool
}

func newDocument(f *os.File, limit int64) *document {
	info, err := f.Stat()
	return &document{file: f, regular: err == nil && info.Mode().IsRegular(), text: []byte(header), room: limit - int64(len(header)+len(trailer))}
}

// next returns the text, ready for an event to be appended.
func (d *document) next() []byte {
	if len(d.text) >= flushFrom {
		d.flush(nil)
	}
	if d.started {
		return append(d.text, ",\n"...)
	}
	return append(d.text, '\n')
}

// keep takes back what next returned, with one more event. That is left out if there is no room for it.
func (d *document) keep(text []byte) {
	if size := int64(len(text) - len(d.text)); size <= d.room {
		d.text, d.room, d.started = text, d.room-size, true
	}
}

func (d *document) add(format string, args ...any) { d.keep(fmt.Appendf(d.next(), format, args...)) }

// flush writes the text and, to a regular file, provisional events that the next flush replaces.
func (d *document) flush(provisional []byte) {
	if int64(len(provisional)) > d.room {
		provisional = nil
	}
	text := d.text
	d.text = d.text[:0]
	switch {
	case d.err != nil:
	case d.regular:
		d.overwrite(text, append(provisional, trailer...))
	default:
		if d.hurried.Load() {
			d.hurry()
		}
		_, d.err = d.file.Write(text)
	}
}

func (d *document) hurry() {
	d.hurried.Store(true)
	_ = d.file.SetWriteDeadline(time.Now().Add(pipePatience)) // only a pipe has one
}

func (d *document) overwrite(text, end []byte) {
	_, d.err = d.file.WriteAt(append(text, end...), d.settled)
	if d.err == nil {
		d.settled += int64(len(text))
	} else if end = []byte(trailer); d.settled > 0 {
		_, _ = d.file.WriteAt(end, d.settled) // the previous trailer fitted even on a full disk
	}
	length := d.settled + int64(len(end))
	if d.err != nil || length < d.length {
		d.err = cmp.Or(d.err, d.file.Truncate(length))
	}
	d.length = length
}

func (d *document) close() error {
	if !d.regular {
		d.text = append(d.text, trailer...)
	}
	d.flush(nil)
	return cmp.Or(d.err, d.file.Close())
}
