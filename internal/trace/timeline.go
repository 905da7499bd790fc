package trace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
)

// A Timeline writes batches in Chrome's trace format, one event a line. It is for one goroutine.
type Timeline struct {
	out *jsonFile
	// origin is the reading of Now that becomes time zero.
	origin    int64
	processes map[int]*process
	quoted    map[string][]byte
	// reserve is the number of bytes at the end of the file that are kept for saying where and how each process ended.
	reserve int64
	full    bool
}

type process struct {
	id    int
	lanes map[int64]bool
	// open lists the open spans of the latest batch, and latest is when that was taken. Both count from the origin.
	open   []Record
	latest int64
}

// NewTimeline starts a timeline in an empty file, which it takes over and keeps within limit bytes.
func NewTimeline(f *os.File, origin, limit int64) (*Timeline, error) {
	t := &Timeline{out: newJSONFile(f, limit), reserve: limit / 16, origin: origin, processes: map[int]*process{}, quoted: map[string][]byte{}}
	t.out.flush(nil)
	return t, t.out.err
}

// Add writes a batch of the process with the given peer id.
func (t *Timeline) Add(id int, name string, b *Batch) {
	p := t.processes[id]
	if p == nil {
		p = &process{id: id, lanes: map[int64]bool{}}
		t.processes[id] = p
		t.out.add(`{"ph":"M","name":"process_name","pid":%d,"args":{"name":%s}}`, id, t.quote(name))
		t.out.add(`{"ph":"M","name":"process_sort_index","pid":%d,"args":{"sort_index":%[1]d}}`, id)
	}
	shift := b.Ahead + t.origin
	for r := range b.Records() {
		if t.full {
			break
		}
		r.Start -= shift
		if t.out.room < t.reserve {
			t.full = true
			t.out.add(`{"ph":"i","s":"g","name":"the trace is full","pid":%d,"tid":%d,"ts":%s}`, id, thread(0), appendMicros(nil, r.Start+r.Duration))
			break
		}
		t.nameLane(p, r.Lane)
		t.out.keep(t.appendSpan(t.out.next(), id, &r, false))
	}
	p.open, p.latest = p.open[:0], b.Taken-shift
	for _, r := range b.Open {
		r.Start -= shift
		t.nameLane(p, r.Lane)
		p.open = append(p.open, r)
	}
	if b.Dropped > 0 && !t.full {
		t.note(p, p.latest, fmt.Sprintf("%d events dropped", b.Dropped))
	}
	clear(t.quoted)
	t.out.flush(nil)
}

// Full reports whether the timeline has stopped taking events, except for those that End and Close add.
func (t *Timeline) Full() bool { return t.full }

// End notes how a process has ended, and with it the spans that it was in.
func (t *Timeline) End(id int, how string) {
	if p := t.processes[id]; p != nil {
		t.finish(p)
		t.note(p, t.now(p), how)
	}
}

// Checkpoint puts the open spans at the end of the file until the next write, for a writer that may be killed.
func (t *Timeline) Checkpoint() {
	var text []byte
	for _, p := range t.processes {
		for _, r := range p.open {
			r.Duration = p.latest - r.Start
			text = t.appendSpan(append(text, ",\n"...), p.id, &r, true)
		}
	}
	t.out.flush(text)
}

// SetDeadline makes writes to a pipe fail from now on if nobody reads it. It is safe from any goroutine.
func (t *Timeline) SetDeadline() { t.out.setDeadline() }

// Close completes the file, and returns the first error in writing it.
func (t *Timeline) Close() error {
	for _, id := range slices.Sorted(maps.Keys(t.processes)) {
		t.finish(t.processes[id])
	}
	return t.out.close()
}

func (t *Timeline) now(p *process) int64 { return max(Now()-t.origin, p.latest) }

func (t *Timeline) finish(p *process) {
	end := t.now(p)
	for _, r := range p.open {
		r.Duration = end - r.Start
		t.out.keep(t.appendSpan(t.out.next(), p.id, &r, true))
	}
	p.open = nil
}

func (t *Timeline) note(p *process, at int64, text string) {
	t.out.add(`{"ph":"i","s":"p","name":%s,"pid":%d,"tid":%d,"ts":%s}`, t.quote(text), p.id, thread(0), appendMicros(nil, at))
}

// thread numbers the lanes from 1, because viewers take thread 0 for the kernel's.
func thread(lane int64) int64 { return lane - workerLane + 1 }

func (t *Timeline) nameLane(p *process, lane int64) {
	if p.lanes[lane] {
		return
	}
	p.lanes[lane] = true
	name := cmp.Or(map[int64]string{workerLane: "worker's requests", 0: "calls"}[lane], "concurrent calls")
	t.out.add(`{"ph":"M","name":"thread_name","pid":%d,"tid":%d,"args":{"name":%s}}`, p.id, thread(lane), t.quote(name))
}

// appendSpan avoids fmt, because events are dropped when they come faster than it writes them.
func (t *Timeline) appendSpan(b []byte, id int, r *Record, unfinished bool) []byte {
	b = append(append(b, `{"ph":"X","name":`...), t.quote(r.Name)...)
	b = strconv.AppendInt(append(b, `,"pid":`...), int64(id), 10)
	b = strconv.AppendInt(append(b, `,"tid":`...), thread(r.Lane), 10)
	b = appendMicros(append(b, `,"ts":`...), r.Start)
	b = appendMicros(append(b, `,"dur":`...), r.Duration)
	b = append(b, `,"args":{`...)
	b = appendArg(appendArg(appendArg(b, `"peer":`, r.Peer), `"tag":`, r.Tag), `"bytes":`, r.Bytes)
	if r.Detail != "" {
		b = append(append(append(b, `"detail":`...), t.quote(r.Detail)...), ',')
	}
	if unfinished {
		b = append(b, `"unfinished":true,`...)
	}
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return append(b, "}}"...)
}

func appendArg(b []byte, key string, n int64) []byte {
	if n == None {
		return b
	}
	return append(strconv.AppendInt(append(b, key...), n, 10), ',')
}

func appendMicros(b []byte, nanos int64) []byte {
	nanos = max(nanos, 0)
	return append(strconv.AppendInt(b, nanos/1000, 10), '.', byte('0'+nanos/100%10), byte('0'+nanos/10%10), byte('0'+nanos%10))
}

func (t *Timeline) quote(s string) []byte {
	q := t.quoted[s]
	if q == nil {
		q, _ = json.Marshal(s) // any string will do
		t.quoted[s] = q
	}
	return q
}
