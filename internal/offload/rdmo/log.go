package rdmo

import (
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A place is the region that holds a tail, and the region that the tail points into.
type place struct {
	pointer, data *region
}

// A log is an append pointer, the tail, with the appends on their way to it.
//
// Where the worker maps both the tail and the data, an append is a copy and a store.
// Otherwise it keeps the tail cached and gathers appends into batches (see batch.go).
type log struct {
	p       *plugin
	address uint64
	// place is that of the latest request. It changes only while the log is idle.
	place
	// word is the tail itself, if it is mapped.
	word *atomic.Uint64
	// limit, unless zero, is the address below which appends must stay. Such a log keeps its place.
	limit uint64
	sharing

	// While cached, next is the address that the next record gets, and published the tail that the client has.
	cached          bool
	next, published uint64
	// keepCached says that the latest append was to a window, whose client moves the tail only by commands. Other
	// clients may write to the tail whenever the log is idle, as the upstream protocol allows.
	keepCached bool
	// loadErr is why the tail could not be fetched. Trying again would not help.
	loadErr error
	batcher

	// owner is the session that waits to have the log to itself, for a large record.
	owner   *session
	waiters waitList
	tailCommands
}

// maxIdleLogs is how many logs a client may gain before its unused ones are forgotten.
const maxIdleLogs = 4096

// log finds or makes the log that a request, which arrived at the given time, names.
func (p *plugin) log(c *client, tail wire.Tail, arrival uint64) (l *log, at place, err error) {
	if at.pointer, err = p.region(c, tail.PointerKey, arrival); err != nil {
		return nil, at, err
	}
	if at.data, err = p.region(c, tail.DataKey, arrival); err != nil {
		return nil, at, err
	}
	l = c.logs[tail.Address]
	if l != nil && l.limit != 0 && l.place != at {
		return nil, at, wire.ErrUnknownRegion
	}
	if l != nil && l.pointer == at.pointer {
		return l, at, nil
	}
	if _, err = at.pointer.Offset(tail.Address, 8); err != nil {
		return nil, at, err
	}
	if tail.Address%8 != 0 {
		return nil, at, fmt.Errorf("%w: tail at %#x", btl.ErrBadAtomic, tail.Address)
	}
	if l == nil {
		if len(c.logs)%maxIdleLogs == 0 {
			maps.DeleteFunc(c.logs, func(_ uint64, l *log) bool { return l.unused() })
		}
		l = &log{p: p, address: tail.Address}
		l.bind(at)
		c.logs[tail.Address] = l
	}
	return l, at, nil
}

func (l *log) bind(at place) {
	if at.pointer != l.pointer {
		l.word, l.loadErr = nil, nil
		if at.pointer.Mapped != nil {
			l.word = raw.Word64(at.pointer.Mapped[l.address-at.pointer.Base:])
		}
	}
	l.place = at
}

func (l *log) idle() bool { return l.phase == noPhase }

func (l *log) unused() bool {
	return l.idle() && l.owner == nil && l.limit == 0 && l.waiters.Len()+l.waiters.turns.Len() == 0 && l.watcher == nil && l.rewinding == nil
}

// refresh reports whether next is valid. If it is not, refresh starts fetching the tail.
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

// open reports whether s may execute an append at the place now, after which it has to call rest. If not, and there is
// no error, s is resumed later. A large append waits until it has the log to itself.
func (l *log) open(s *session, at place, req *wire.Request) (bool, error) {
	alone := req.Op == wire.LargeAppend
	if l.owner == nil && alone {
		l.owner, s.owned = s, l
	}
	if l.idle() && l.place != at {
		l.bind(at)
	}
	ready := (l.owner == nil || l.owner == s) && l.rewinding == nil && l.lock() && l.refresh() &&
		(l.idle() || !alone && l.phase != receiving && l.place == at && l.mayStage(len(req.Payload)))
	if !ready && l.loadErr == nil {
		l.waiters.add(s)
	}
	return ready, l.loadErr
}

// room returns how many bytes can still be appended.
func (l *log) room() (int, error) {
	offset, err := l.data.Offset(l.next, 0)
	if l.limit != 0 {
		return int(l.limit - min(l.next, l.limit)), err
	}
	return l.data.Size - offset, err
}

// changed has the waiting sessions try again, and the client's commands go on.
func (l *log) changed() {
	l.checkWatcher()
	l.tryRewind()
	l.waiters.resume(l.waiters.Len())
}

// write appends bytes that are known to fit.
func (l *log) write(s *session, bytes []byte) error {
	switch {
	case len(bytes) == 0:
	case l.word != nil && l.data.Mapped != nil && l.idle():
		copy(l.data.Mapped[l.next-l.data.Base:], bytes)
		l.next += uint64(len(bytes))
		if !l.word.CompareAndSwap(l.published, l.next) {
			return wire.ErrTailMoved
		}
		l.published = l.next
		l.checkWatcher()
	default:
		l.staged.add(l.p.Budget, bytes)
		l.stage(s, len(bytes))
	}
	return nil
}

// rest lets others move the tail of an idle log. It forgets the tail, so that a change by the client is seen, unless
// keepCached is set.
func (l *log) rest() {
	if l.idle() {
		l.cached = l.cached && l.keepCached
		l.unlock()
	}
}

// hold adds delta to the users of the log's regions, which keeps them registered while the log is busy.
func (l *log) hold(delta int) {
	l.pointer.users += delta
	l.data.users += delta
}

// close ends an idle log, one of whose regions is going.
func (l *log) close() {
	delete(l.p.contended, l)
	l.answerWatcher(wire.ErrUnknownRegion)
	l.answerRewind(wire.ErrUnknownRegion)
	l.changed()
}
