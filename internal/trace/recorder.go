// Package trace records what a process does and when, for gorun --trace.
package trace

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// None stands for a peer, tag or size that an event lacks.
const None = -1

// An Event is an operation.
type Event struct {
	Name string
	// Peer is a btl.PeerID.
	Peer, Tag, Bytes int64
	// Detail is free text.
	Detail string
}

// Named returns an event that has only a name.
func Named(name string) Event { return Event{Name: name, Peer: None, Tag: None, Bytes: None} }

// With returns an event that has only a name and a peer.
func With(name string, peer int64) Event {
	return Event{Name: name, Peer: peer, Tag: None, Bytes: None}
}

// A Record is an event with its place in the timeline.
type Record struct {
	Event
	// Start is in nanoseconds since 1970, by the process's clock.
	Start, Duration int64
	// Lane keeps apart the spans of goroutines that are in the library at once.
	Lane int32
}

// WorkerLane has the requests that a worker executes.
const WorkerLane = -1

// capacity bounds the records that wait to be taken.
const capacity = 1 << 16

// A Recorder collects one process's events. Where tracing is off it is nil, and callers test for that.
//
// Its callers hold the node's lock, so the span that began last belongs to the running
// goroutine, until that gives the lock up in a Wait. This is how spans come to nest.
type Recorder struct {
	epoch time.Time

	mu      sync.Mutex
	records []Record
	dropped int64
	open    []*Span
	current *Span
}

// A Span is an event under way. Its Event may be changed until End.
type Span struct {
	Event
	begun  Record
	r      *Recorder
	parent *Span
	// silent spans only keep their parent's place.
	silent bool
}

func (r *Recorder) now() int64 { return r.epoch.UnixNano() + int64(time.Since(r.epoch)) }

// Begin starts a span, within the one that the calling goroutine is in.
func (r *Recorder) Begin(e Event) *Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = r.begin(e, r.lane())
	return r.current
}

// Serve starts a span for a request that a worker executes.
func (r *Recorder) Serve(e Event) *Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = r.begin(e, WorkerLane)
	return r.current
}

// Wait starts a span during which the node's lock is released. Within another span it records nothing.
func (r *Recorder) Wait(what fmt.Stringer) *Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	if parent := r.current; parent != nil {
		r.current = nil
		return &Span{r: r, parent: parent, silent: true}
	}
	e := Named("Wait")
	e.Detail = what.String()
	return r.begin(e, r.lane())
}

// Mark records an event that takes no time to speak of.
func (r *Recorder) Mark(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(Record{Event: e, Start: r.now(), Lane: r.lane()})
}

func (r *Recorder) begin(e Event, lane int32) *Span {
	s := &Span{Event: e, begun: Record{Event: e, Start: r.now(), Lane: lane}, r: r, parent: r.current}
	r.open = append(r.open, s)
	return s
}

// lane returns the calling goroutine's lane, or else the first that is free.
func (r *Recorder) lane() (lane int32) {
	if r.current != nil {
		return r.current.begun.Lane
	}
	for slices.ContainsFunc(r.open, func(s *Span) bool { return s.begun.Lane == lane }) {
		lane++
	}
	return lane
}

// End ends the span.
func (s *Span) End() {
	r := s.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current = s.parent; !s.silent {
		r.open = slices.DeleteFunc(r.open, func(other *Span) bool { return other == s })
		r.add(Record{s.Event, s.begun.Start, r.now() - s.begun.Start, s.begun.Lane})
	}
}

func (r *Recorder) add(record Record) {
	if len(r.records) == capacity {
		r.dropped++
		return
	}
	r.records = append(r.records, record)
}
