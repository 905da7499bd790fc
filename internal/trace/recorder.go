package trace

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// A Recorder collects one process's events. Where tracing is off it is nil, and callers test for that.
//
// Callers hold the process's lock. The span that began last therefore belongs to the running goroutine, until that
// gives the lock up in a wait. The recorder uses this to nest spans without knowing the goroutine.
type Recorder struct {
	// Filling gets a value when half the room has been used.
	Filling chan struct{}
	// CallName, if set, names the application's call that a stack belongs to.
	CallName func(callers []uintptr) string

	room int
	// mu lets Take work while the process's lock is stuck.
	mu      sync.Mutex
	next    encoder
	changed bool
	open    []*Span
	current *Span
	names   map[stack]string
}

type stack [16]uintptr

// NewRecorder returns a recorder that holds about room bytes between two calls of Take, and drops the rest.
func NewRecorder(room int) *Recorder {
	return &Recorder{Filling: make(chan struct{}, 1), room: room, changed: true, names: map[stack]string{}}
}

// A Span is an event under way. Its Event may be changed until End.
type Span struct {
	Event
	begun  Record
	r      *Recorder
	parent *Span
	// A silent span is not recorded. It only makes its parent the current span again when it ends.
	silent, ended bool
}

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
	r.current = r.begin(e, workerLane)
	return r.current
}

// BeginUnlocked starts a span during which the process's lock is released, and in which nothing nests.
func (r *Recorder) BeginUnlocked(e Event) *Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.begin(e, r.lane())
	r.current = nil
	return s
}

// Peered is implemented by the description of a wait that is for one peer.
type Peered interface{ TracePeer() int64 }

// Wait is like BeginUnlocked for a wait, and names the span after the application's call. Within another span it
// records nothing.
func (r *Recorder) Wait(what fmt.Stringer) *Span {
	if parent := r.current; parent != nil {
		r.current = nil
		return &Span{r: r, parent: parent, silent: true}
	}
	e := Named(r.callName())
	if p, ok := what.(Peered); ok {
		e.Peer = p.TracePeer()
	}
	e.Detail = what.String()
	return r.BeginUnlocked(e)
}

func (r *Recorder) callName() string {
	if r.CallName == nil {
		return "Wait"
	}
	var callers stack
	depth := runtime.Callers(4, callers[:])
	if r.names[callers] == "" {
		r.names[callers] = r.CallName(slices.Clone(callers[:depth]))
	}
	return r.names[callers]
}

// Mark records an event without a duration.
func (r *Recorder) Mark(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(&Record{Event: e, Start: Now(), Lane: r.lane()})
}

func (r *Recorder) begin(e Event, lane int64) *Span {
	s := &Span{Event: e, begun: Record{Event: e, Start: Now(), Lane: lane}, r: r, parent: r.current}
	r.open, r.changed = append(r.open, s), true
	return s
}

// lane returns the calling goroutine's lane, or else the first that is free.
func (r *Recorder) lane() int64 {
	if r.current != nil {
		return r.current.begun.Lane
	}
	if len(r.open) == 0 {
		return 0
	}
	used := make([]bool, len(r.open)+1)
	for _, s := range r.open {
		if uint64(s.begun.Lane) < uint64(len(used)) {
			used[s.begun.Lane] = true
		}
	}
	return int64(slices.Index(used, false))
}

// End ends the span.
func (s *Span) End() {
	r := s.r
	s.ended, r.current = true, s.parent
	if s.parent != nil && s.parent.ended {
		r.current = nil
	}
	if s.silent {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = slices.DeleteFunc(r.open, func(other *Span) bool { return other == s })
	r.add(&Record{s.Event, s.begun.Start, Now() - s.begun.Start, s.begun.Lane})
}

func (r *Recorder) add(record *Record) {
	r.changed = true
	before := r.next.size()
	if before >= r.room {
		r.next.Dropped++
		return
	}
	r.next.add(record)
	if before < r.room/2 && r.next.size() >= r.room/2 {
		select {
		case r.Filling <- struct{}{}:
		default:
		}
	}
}

// Take returns what has been recorded since the last call, or nil if nothing has changed. It needs no lock.
func (r *Recorder) Take() *Batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.changed {
		return nil
	}
	b := r.next.Batch
	r.next, r.changed, b.Taken = encoder{}, false, Now()
	for _, s := range r.open {
		b.Open = append(b.Open, s.begun)
	}
	return &b
}
