package rdmo

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/raw"
)

type logKey struct {
	pointer, address uint64
}

// A log is an append pointer, the tail, with the appends on their way to it.
//
// Where the worker maps both the tail and the data, an append is a copy and a store.
// Otherwise it keeps the tail cached and gathers appends into batches (see batch.go).
type log struct {
	p       *plugin
	pointer *region
	offset  int
	// word is the tail itself, if it is mapped.
	word *atomic.Uint64
	// data is the region of the latest request. It changes only while the log is idle.
	data *region

	// While cached, next is the address that the next record gets, and published the tail that the host has.
	cached          bool
	next, published uint64
	// loadErr is why the tail could not be fetched, which no later try would change.
	loadErr error
	batcher

	// owner is the session that is about to receive a large record, or is receiving it.
	owner     *session
	receiving bool
	waiters   []*session

	// watcher, if not nil, is answered when the tail reaches watched.
	watcher func(error)
	watched uint64
}

// log finds or makes the log that a request names, and returns its data region too.
func (p *plugin) log(c *client, tail wire.Tail, queued bool) (*log, *region, error) {
	pointer, err := p.region(c, tail.PointerKey, queued)
	if err != nil {
		return nil, nil, err
	}
	data, err := p.region(c, tail.DataKey, queued)
	if err != nil {
		return nil, nil, err
	}
	key := logKey{tail.PointerKey, tail.Address}
	if l := p.logs[key]; l != nil {
		return l, data, nil
	}
	l := &log{p: p, pointer: pointer, data: data}
	if l.offset, err = pointer.offset(tail.Address, 8); err != nil {
		return nil, nil, err
	}
	if tail.Address%8 != 0 {
		return nil, nil, fmt.Errorf("%w: tail at %#x", btl.ErrBadAtomic, tail.Address)
	}
	if pointer.mapped != nil {
		l.word = raw.Word64(pointer.mapped[l.offset:])
	}
	p.logs[key] = l
	return l, data, nil
}

func (l *log) idle() bool { return l.phase == resting && !l.receiving }

// refresh makes next valid and reports so, or else starts fetching the tail.
func (l *log) refresh() bool {
	if l.word != nil && l.idle() {
		l.published = l.word.Load()
		l.next, l.cached = l.published, true
	}
	if !l.cached && l.idle() && l.loadErr == nil {
		l.load()
	}
	return l.cached
}

// open reports whether s may append to data now. If not, and there is no error, s is resumed later.
// With alone set, it waits until it has the log to itself.
func (l *log) open(s *session, data *region, alone bool) (bool, error) {
	if l.owner == nil && alone {
		l.owner = s
	}
	ready := !l.receiving && (l.owner == nil || l.owner == s) && l.refresh() &&
		(l.idle() || !alone && data == l.data && len(l.staged.bytes) < maxStaged)
	switch {
	case ready:
		l.data = data
	case l.loadErr != nil:
		l.release(s)
	default:
		l.wait(s)
	}
	return ready, l.loadErr
}

func (l *log) wait(s *session) {
	if s.waitingFor == nil {
		s.waitingFor = l
		l.waiters = append(l.waiters, s)
	}
}

// release ends a session's claim on the log, unless its record is being received.
func (l *log) release(s *session) {
	if l.owner == s && !l.receiving {
		l.owner = nil
	}
	l.changed()
}

// changed has the waiting sessions try again, and answers the watcher if it is time.
func (l *log) changed() {
	for _, s := range l.waiters {
		s.waitingFor = nil
		s.resume()
	}
	l.waiters = l.waiters[:0]
	if l.watcher != nil && (l.loadErr != nil || l.cached && l.published >= l.watched) {
		l.answerWatcher(l.loadErr)
	}
}

// inPlace reports whether a record can be stored at once.
func (l *log) inPlace() bool { return l.word != nil && l.data.mapped != nil && l.phase == resting }

// write appends bytes that are known to fit.
func (l *log) write(s *session, bytes []byte) {
	switch {
	case len(bytes) == 0:
	case l.inPlace():
		copy(l.data.mapped[l.next-l.data.base:], bytes)
		l.publishInPlace(len(bytes))
	default:
		l.staged.bytes = append(l.staged.bytes, bytes...)
		l.stage(s, len(bytes))
	}
}

func (l *log) publishInPlace(n int) {
	l.next += uint64(n)
	l.published = l.next
	l.word.Store(l.next)
	if l.watcher != nil && l.published >= l.watched {
		l.answerWatcher(nil)
	}
}

// beginReceive returns where the owner's record of the given size is to be received.
func (l *log) beginReceive(size int) []byte {
	l.receiving = true
	l.hold(1)
	if l.inPlace() {
		return l.data.mapped[l.next-l.data.base:][:size]
	}
	l.staged.bytes = slices.Grow(l.staged.bytes, size)
	return l.staged.bytes[:size]
}

// endReceive appends the record, unless receiving it failed.
func (l *log) endReceive(s *session, record []byte, err error) {
	l.receiving = false
	switch {
	case err != nil:
	case l.inPlace():
		l.publishInPlace(len(record))
	default:
		l.staged.bytes = record
		l.stage(s, len(record))
	}
	l.hold(-1)
	l.release(s)
}

// hold counts the log in or out of its regions' users.
func (l *log) hold(delta int) {
	l.pointer.users += delta
	l.data.users += delta
}

func (l *log) watch(address uint64, done func(error)) {
	l.answerWatcher(nil)
	l.watcher, l.watched = done, address
	l.refresh()
	l.changed()
}

func (l *log) answerWatcher(err error) {
	if done := l.watcher; done != nil {
		l.watcher = nil
		done(err)
	}
}

// rewind moves the tail, and calls done once the host can see that.
func (l *log) rewind(cmd *wire.Command, done func(error)) error {
	if _, err := l.data.offset(cmd.Target, 0); err != nil {
		return err
	}
	if !l.idle() || cmd.OnlyFrom && (!l.refresh() || l.next != cmd.From) {
		return wire.ErrBusy
	}
	l.overwrite(cmd.Target, done)
	return nil
}

// evict forgets the cached tail, so that a change by the host is seen.
func (l *log) evict() {
	l.cached = l.cached && !l.idle()
}

func (l *log) close() {
	l.answerWatcher(wire.ErrUnknownRegion)
	l.changed()
}
