package rdmo

import (
	"cmp"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
)

// maxStaged is the size of a gathered batch beyond which further appends wait.
const maxStaged = 1 << 20

// A pack of bulkPack bytes was sent because it was full, so more is likely to follow and can share its round trip.
const (
	bulkPack       = 8 << 10
	enoughGathered = 256 << 10
)

// A batch is neighbouring appends that go to the host in one put.
type batch struct {
	bytes []byte
	// sessions lists who has a record in the batch. Each counts it as one outstanding operation.
	sessions []*session
}

// A phase is what a log is waiting for.
type phase uint8

const (
	resting phase = iota
	// gathering is waiting for more of a stream, until a flush, the next tick or enough of it.
	gathering
	loading
	putting
	flushing
	// receiving is a large record's putting and flushing.
	receiving
	publishing
	overwriting
)

// A batcher carries appends to memory that is not mapped. One batch is under way
// while the next gathers, and a tail is published only after its data.
type batcher struct {
	phase phase
	// pending counts the phase's operations, and err is the first of their failures.
	pending int
	err     error

	flying, staged batch
	// end is the tail that the flying batch leads to.
	end uint64
	// found receives the tail's previous value from an atomic operation.
	found uint64
}

// stage accounts for the last n staged bytes, which s has appended.
func (l *log) stage(s *session, n int) {
	l.next += uint64(n)
	l.staged.join(s)
	switch {
	case l.idle() && n >= bulkPack:
		l.enter(gathering, 0)
		l.p.gather(l)
	case l.idle(), l.phase == gathering && (n < bulkPack || len(l.staged.bytes) >= enoughGathered):
		l.launch()
	}
}

// gather has a log launched by the next Release.
func (p *plugin) gather(l *log) {
	if !slices.Contains(p.gathering, l) {
		p.gathering = append(p.gathering, l)
	}
	if !p.held {
		p.held = true
		p.Process.Engine.Hold(p)
	}
}

// Release implements progress.Batch.
func (p *plugin) Release() {
	p.enter()
	defer p.leave()
	p.held = false
	p.launchGathered()
}

func (p *plugin) launchGathered() {
	for _, l := range p.gathering {
		if l.phase == gathering {
			l.launch()
		}
	}
	clear(p.gathering)
	p.gathering = p.gathering[:0]
}

func (b *batch) join(s *session) {
	if !slices.Contains(b.sessions, s) {
		b.sessions = append(b.sessions, s)
		s.outstanding++
	}
}

func (l *log) launch() {
	l.flying, l.staged, l.end = l.staged, l.flying, l.next
	l.enter(putting, 1)
	l.data.Put(l.flying.bytes, int(l.published-l.data.Base), l)
	l.p.Process.Engine.Push()
}

// receive has an idle log take a large record, whose pieces s has announced, straight into its place.
func (l *log) receive(s *session, tag uint64, size int) {
	span := worker.Span{Memory: &l.data.Memory, Offset: int(l.next - l.data.Base), Len: size}
	l.next += uint64(size)
	l.end = l.next
	l.flying.join(s)
	l.enter(receiving, 1)
	l.p.Receive(&worker.Transfer{Span: span, Peer: s.initiator, Context: wire.LargeContext, Tag: tag, Size: size, Done: l.Complete})
}

func (l *log) load() {
	l.enter(loading, 1)
	l.atomic(btl.Atomic{Op: btl.AtomicOr})
}

func (l *log) overwrite(address uint64) {
	l.cached, l.next = false, address
	l.enter(overwriting, 1)
	l.atomic(btl.Atomic{Op: btl.AtomicSwap, Operand: address})
}

func (l *log) publish() {
	l.atomic(btl.Atomic{Op: btl.AtomicCompareSwap, Compare: l.published, Operand: l.end})
}

func (l *log) enter(p phase, operations int) {
	if l.idle() {
		l.hold(1)
	}
	l.phase, l.pending, l.err = p, operations, nil
}

func (l *log) atomic(a btl.Atomic) {
	a.Width = 8
	l.pointer.Atomic(a, int(l.address-l.pointer.Base), &l.found, l)
	l.p.Process.Engine.Push()
}

// ordered reports whether an update of the tail cannot overtake a completed put of
// the data. So it is when both are messages, which one endpoint delivers in order.
func (l *log) ordered() bool {
	if l.data.Remote == nil || l.pointer.Remote == nil {
		return false
	}
	put, _, _ := l.data.Remote.Lanes()
	_, _, atomics := l.pointer.Remote.Lanes()
	return put == btl.Emulated && atomics == btl.Emulated
}

// Complete takes the log to its next phase.
func (l *log) Complete(err error) {
	l.p.enter()
	defer l.p.leave()
	l.err, l.pending = cmp.Or(l.err, err), l.pending-1
	if l.pending > 0 {
		return
	}
	switch {
	case l.err != nil:
		l.rest(l.err)
	case l.phase == putting && l.ordered():
		// The flush only collects the put's errors. Coming last, it shares its read and its reply with the tail.
		l.enter(publishing, 2)
		l.publish()
		l.data.Flush(l)
		l.p.Process.Engine.Push()
	case l.phase == putting:
		l.enter(flushing, 1)
		l.data.Flush(l)
		l.p.Process.Engine.Push()
	case l.phase == flushing || l.phase == receiving:
		l.enter(publishing, 1)
		l.publish()
	case l.phase == publishing && l.found != l.published:
		l.rest(wire.ErrTailMoved)
	default:
		l.rest(nil)
	}
}

// rest ends what the log was doing, and starts the batch that has gathered meanwhile.
func (l *log) rest(err error) {
	ended := l.phase
	l.phase, l.cached = resting, err == nil
	l.hold(-1)
	switch ended {
	case loading:
		l.next, l.published, l.loadErr = l.found, l.found, err
	case overwriting:
		l.published = l.next
		l.answerRewind(err)
	default:
		l.published = l.end
		l.flying.finish(err)
		if err != nil {
			l.staged.finish(err)
		}
	}
	l.checkWatcher()
	switch {
	case len(l.staged.sessions) > 0:
		l.launch()
	case ended == loading:
		l.p.loaded.Push(l)
	default:
		l.evict()
	}
	l.changed()
}

func (b *batch) finish(err error) {
	for _, s := range b.sessions {
		s.finish(wire.Append, err)
	}
	b.bytes, b.sessions = b.bytes[:0], b.sessions[:0]
}
