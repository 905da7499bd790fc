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
	// maxUnwritten bounds the text that waits to be written.
	maxUnwritten = 1 << 20
	// pipeTimeout is how long a pipe's reader may hold up a write once the job is over.
	pipeTimeout = 10 * time.Second
)

// A jsonFile is a JSON array of events that grows. A regular file is valid JSON after every write, because each write
// ends with a trailer that the next one overwrites.
type jsonFile struct {
	file    *os.File
	regular bool
	text    []byte
	started bool
	// room is how much more the events may take.
	room int64
	// committed is the length of the part that no later write replaces, and length is that of the whole file.
	committed, length int64
	err               error
	deadlined         atomic.Bool
}

func newJSONFile(f *os.File, limit int64) *jsonFile {
	info, err := f.Stat()
	return &jsonFile{file: f, regular: err == nil && info.Mode().IsRegular(), text: []byte(header), room: limit - int64(len(header)+len(trailer))}
}

// next returns the text, ready for an event to be appended.
func (d *jsonFile) next() []byte {
	if len(d.text) >= maxUnwritten {
		d.flush(nil)
	}
	if d.started {
		return append(d.text, ",\n"...)
	}
	return append(d.text, '\n')
}

// keep takes the text that next returned, with one event appended. It drops that event if there is no room for it.
func (d *jsonFile) keep(text []byte) {
	if size := int64(len(text) - len(d.text)); size <= d.room {
		d.text, d.room, d.started = text, d.room-size, true
	}
}

func (d *jsonFile) add(format string, args ...any) { d.keep(fmt.Appendf(d.next(), format, args...)) }

// flush writes the text and, to a regular file, provisional events that the next flush replaces.
func (d *jsonFile) flush(provisional []byte) {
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
		if d.deadlined.Load() {
			d.setDeadline()
		}
		_, d.err = d.file.Write(text)
	}
}

func (d *jsonFile) setDeadline() {
	d.deadlined.Store(true)
	_ = d.file.SetWriteDeadline(time.Now().Add(pipeTimeout)) // only a pipe has one
}

func (d *jsonFile) overwrite(text, end []byte) {
	_, d.err = d.file.WriteAt(append(text, end...), d.committed)
	if d.err == nil {
		d.committed += int64(len(text))
	} else {
		end = []byte(trailer)
		if d.committed > 0 {
			_, _ = d.file.WriteAt(end, d.committed) // this fits even on a full disk, because the previous trailer did
		}
	}
	length := d.committed + int64(len(end))
	if d.err != nil || length < d.length {
		d.err = cmp.Or(d.err, d.file.Truncate(length))
	}
	d.length = length
}

func (d *jsonFile) close() error {
	if !d.regular {
		d.text = append(d.text, trailer...)
	}
	d.flush(nil)
	return cmp.Or(d.err, d.file.Close())
}
