package pml

import (
	"fmt"

	"github.com/gorun-hpc/mpi/internal/datatype"
)

// A list is a doubly linked FIFO threaded through one of a request's two pairs of links.
type list struct {
	first, last *Request
}

type links struct {
	previous, next *Request
}

// A request can be in two lists at once: that of its source and tag, and that of the order of arrival.
const (
	byKey = iota
	byAge
)

func (l *list) push(r *Request, by int) {
	r.links[by] = links{previous: l.last}
	if l.last == nil {
		l.first = r
	} else {
		l.last.links[by].next = r
	}
	l.last = r
}

func (l *list) remove(r *Request, by int) {
	previous, next := r.links[by].previous, r.links[by].next
	if previous == nil {
		l.first = next
	} else {
		previous.links[by].next = next
	}
	if next == nil {
		l.last = previous
	} else {
		next.links[by].previous = previous
	}
	r.links[by] = links{}
}

// A fifo is a list from which only the first can be taken. last is valid while first is not nil.
type fifo struct {
	first, last *Request
}

func (f *fifo) push(r *Request) {
	r.next = nil
	if f.first == nil {
		f.first = r
	} else {
		f.last.next = r
	}
	f.last = r
}

func (f *fifo) pop() *Request {
	r := f.first
	f.first = r.next
	return r
}

// A table finds the oldest request with a given source and tag in constant time.
type table struct {
	buckets []list
	count   int
}

const minBuckets = 8

func (t *table) bucket(source int32, tag uint64) *list {
	hash := (tag ^ tag>>32 + uint64(uint32(source))*0x85ebca6b) * 0x9e3779b97f4a7c15
	return &t.buckets[hash>>32&uint64(len(t.buckets)-1)]
}

func (t *table) push(r *Request) {
	if t.count == len(t.buckets) {
		t.grow()
	}
	t.count++
	t.bucket(r.Source, r.Tag).push(r, byKey)
}

func (t *table) grow() {
	old := t.buckets
	t.buckets = make([]list, max(minBuckets, 2*len(old)))
	for i := range old {
		for r := old[i].first; r != nil; {
			next := r.links[byKey].next
			t.bucket(r.Source, r.Tag).push(r, byKey)
			r = next
		}
	}
}

func (t *table) find(source int32, tag uint64) *Request {
	if t.count == 0 {
		return nil
	}
	r := t.bucket(source, tag).first
	for r != nil && (r.Source != source || r.Tag != tag) {
		r = r.links[byKey].next
	}
	return r
}

func (t *table) remove(r *Request) {
	t.count--
	t.bucket(r.Source, r.Tag).remove(r, byKey)
}

// AnySource in a Pattern matches every sender.
const AnySource = -1

// A Pattern is what a receive accepts.
type Pattern struct {
	Source int32
	Tag    uint64
	// Ignore has the bits set in which a message's tag may differ from Tag.
	Ignore uint64
	// Type plays no part in matching. Unless it is zero, a message with another signature fails the receive with
	// ErrType.
	Type datatype.Scalars
}

func (p Pattern) exact() bool { return p.Source != AnySource && p.Ignore == 0 }

func (p Pattern) matches(e Envelope) bool {
	return (p.Source == AnySource || p.Source == e.Source) && (p.Tag^e.Tag)&^p.Ignore == 0
}

// checkType compares a message's element type with the receive's. An empty message has no elements, and always passes.
func checkType(want datatype.Scalars, e Envelope, size int) error {
	if sent := datatype.Scalars(e.Signature); size > 0 && !want.Matches(sent) {
		return fmt.Errorf("%w: %v was sent to a buffer of %v", ErrType, sent, want)
	}
	return nil
}

// A matcher pairs one context's receives with its messages, oldest first on both sides.
type matcher struct {
	// posted is the queue of the newest posted receives. Messages mostly come in the order of their receives, and take
	// them from its head. When one does not, the whole queue moves to exact or, for receives with a wildcard, to wild.
	// receives numbers them as they move, so that the older of a match in each can be told.
	posted   fifo
	exact    table
	wild     list
	receives uint64
	// An unexpected message, for which no receive was posted, is in both of these. The list serves wildcards.
	unexpected   table
	arrivalOrder list
}

func (m *matcher) post(r *Request) { m.posted.push(r) }

func (m *matcher) indexPosted() {
	for m.posted.first != nil {
		r := m.posted.pop()
		m.receives++
		r.sequence = m.receives
		if r.pattern().exact() {
			m.exact.push(r)
		} else {
			m.wild.push(r, byKey)
		}
	}
}

func (m *matcher) unpost(r *Request) {
	m.indexPosted()
	if r.pattern().exact() {
		m.exact.remove(r)
	} else {
		m.wild.remove(r, byKey)
	}
}

// takeReceive removes and returns the oldest receive that accepts a message.
func (m *matcher) takeReceive(e Envelope) *Request {
	if m.oldestMatches(e) {
		return m.posted.pop()
	}
	return m.search(e)
}

// oldestMatches reports whether the head of posted is the oldest receive of all, and accepts a message.
func (m *matcher) oldestMatches(e Envelope) bool {
	r := m.posted.first
	return r != nil && m.exact.count == 0 && m.wild.first == nil && r.pattern().matches(e)
}

func (m *matcher) search(e Envelope) *Request {
	m.indexPosted()
	found := m.exact.find(e.Source, e.Tag)
	for r := m.wild.first; r != nil && (found == nil || r.sequence < found.sequence); r = r.links[byKey].next {
		if r.pattern().matches(e) {
			m.wild.remove(r, byKey)
			return r
		}
	}
	if found != nil {
		m.exact.remove(found)
	}
	return found
}

func (m *matcher) addUnexpected(r *Request) {
	m.unexpected.push(r)
	m.arrivalOrder.push(r, byAge)
}

func (m *matcher) removeUnexpected(r *Request) {
	m.unexpected.remove(r)
	m.arrivalOrder.remove(r, byAge)
}

// findUnexpected returns the oldest unexpected message that a pattern accepts.
func (m *matcher) findUnexpected(p Pattern) *Request {
	if p.exact() {
		return m.unexpected.find(p.Source, p.Tag)
	}
	r := m.arrivalOrder.first
	for r != nil && !p.matches(r.Envelope) {
		r = r.links[byAge].next
	}
	return r
}

// allPosted yields every posted receive.
func (m *matcher) allPosted(yield func(*Request) bool) {
	more := m.wild.each(yield)
	for i := 0; more && i < len(m.exact.buckets); i++ {
		more = m.exact.buckets[i].each(yield)
	}
	for r := m.posted.first; more && r != nil; r = r.next {
		more = yield(r)
	}
}

func (l *list) each(yield func(*Request) bool) (more bool) {
	for r := l.first; r != nil; r = r.links[byKey].next {
		if !yield(r) {
			return false
		}
	}
	return true
}

func (l *list) appendTo(all []*Request, by int) []*Request {
	for r := l.first; r != nil; r = r.links[by].next {
		all = append(all, r)
	}
	return all
}
