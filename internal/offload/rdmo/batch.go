package rdmo

import (
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// maxStaged is the size of a gathered batch beyond which further appends wait.
const maxStaged = 1 << 20

// A batch is neighbouring appends that go to the host in one put.
type batch struct {
	bytes []byte
	// sessions lists who has a record in the batch. Each counts it as one outstanding operation.
	sessions []*session
}

// A phase is the remote operation that a log is waiting for.
type phase uint8

const (
	resting phase = iota
	loading
	putting
	flushing
	publishing
	overwriting
)

// A batcher carries appends to memory that is not mapped. One batch is under way
// while the next gathers, and a tail is published only after its data has been flushed.
type batcher struct {
	phase          phase
	flying, staged batch
	// found receives the tail's previous value from an atomic operation.
	found   uint64
	rewound func(error)
}

// stage accounts for the last n staged bytes, which s has appended.
func (l *log) stage(s *session, n int) {
	l.next += uint64(n)
	if !slices.Contains(l.staged.sessions, s) {
		l.staged.sessions = append(l.staged.sessions, s)
		s.outstanding++
	}
	if l.phase == resting {
		l.launch()
	}
}

func (l *log) launch() {
	l.flying, l.staged = l.staged, l.flying
	l.enter(putting)
	l.data.memory.Put(l.flying.bytes, int(l.published-l.data.base), l)
	l.p.Node.Push()
}

func (l *log) load() {
	l.enter(loading)
	l.atomic(btl.Atomic{Op: btl.AtomicOr})
}

func (l *log) overwrite(address uint64, done func(error)) {
	l.cached, l.next, l.rewound = false, address, done
	l.enter(overwriting)
	l.atomic(btl.Atomic{Op: btl.AtomicSwap, Operand: address})
}

func (l *log) enter(p phase) {
	l.phase = p
	l.hold(1)
}

func (l *log) atomic(a btl.Atomic) {
	a.Width = 8
	l.pointer.memory.Atomic(a, l.offset, &l.found, l)
	l.p.Node.Push()
}

// Complete takes the log to its next phase.
func (l *log) Complete(err error) {
	defer l.p.run()
	end := l.published + uint64(len(l.flying.bytes))
	switch {
	case err == nil && l.phase == putting:
		l.phase = flushing
		l.data.memory.Flush(l)
		l.p.Node.Push()
		return
	case err == nil && l.phase == flushing:
		l.phase = publishing
		l.atomic(btl.Atomic{Op: btl.AtomicCompareSwap, Compare: l.published, Operand: end})
		return
	case l.phase == loading:
		l.cached, l.next, l.published, l.loadErr = err == nil, l.found, l.found, err
	case l.phase == overwriting:
		l.cached, l.published = err == nil, l.next
		l.rewound(err)
	default:
		if err == nil && l.found != l.published {
			err = wire.ErrTailMoved
		}
		l.cached, l.published = err == nil, end
		if l.flying.finish(err); err != nil {
			l.staged.finish(err)
		}
	}
	l.phase = resting
	l.hold(-1)
	l.changed()
	if len(l.staged.sessions) > 0 {
		l.launch()
	}
}

func (b *batch) finish(err error) {
	for _, s := range b.sessions {
		s.finish(wire.Append, err)
	}
	b.bytes, b.sessions = b.bytes[:0], b.sessions[:0]
	if cap(b.bytes) > 4*maxStaged {
		b.bytes = nil
	}
}
