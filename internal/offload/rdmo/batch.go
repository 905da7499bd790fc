package rdmo

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// maxStaged is the size of a gathered batch beyond which further appends wait.
const maxStaged = 1 << 20

// A pack of bulkPack bytes or more was sent because it was full, so more are likely to follow. The log gathers up to
// enoughGathered bytes of them, which then share one round trip.
const (
	bulkPack       = 8 << 10
	enoughGathered = 256 << 10
)

// A batch is neighbouring appends that go to the client in one put.
type batch struct {
	// bytes lies in buffer, which the batch has only while it holds some.
	bytes  []byte
	buffer *pool.Buffer
	// sessions lists who has a record in the batch. Each counts it as one outstanding operation.
	sessions []*session
}

// A phase is what a log is waiting for.
type phase uint8

const (
	noPhase phase = iota
	// gathering waits for more appends, until there are enough, a flush comes or the engine ticks.
	gathering
	// loading fetches the tail.
	loading
	putting
	flushing
	// receiving puts and flushes a large record.
	receiving
	// publishing advances the client's tail over the data.
	publishing
	// overwriting sets the client's tail for a rewind.
	overwriting
)

// A batcher carries appends to memory that is not mapped. One batch is under way
// while the next gathers, and a tail is published only after its data.
type batcher struct {
	phase phase
	// pending counts the phase's operations, and err is the first of their failures.
	pending int
	err     error

	inFlight, staged batch
	// end is the tail's value after the batch in flight.
	end uint64
	// found receives the tail's previous value from an atomic operation.
	found uint64
}

// mayStage reports whether n more bytes may gather while the log is busy.
func (l *log) mayStage(n int) bool {
	b := &l.staged
	return len(b.bytes) < maxStaged && (len(b.bytes)+n <= cap(b.bytes) || l.p.Budget.Allows(pool.BufferCost(len(b.bytes)+n), cap(l.inFlight.bytes)))
}

func (b *batch) add(budget *worker.Budget, bytes []byte) {
	if size := len(b.bytes) + len(bytes); size > cap(b.bytes) {
		larger := pool.NewBuffer(size)
		budget.Add(cap(larger.Bytes))
		kept := larger.Bytes[:copy(larger.Bytes, b.bytes)]
		b.free(budget)
		b.bytes, b.buffer = kept, larger
	}
	b.bytes = append(b.bytes, bytes...)
}

func (b *batch) free(budget *worker.Budget) {
	if b.buffer != nil {
		budget.Add(-cap(b.bytes))
		b.buffer.Free()
		b.bytes, b.buffer = nil, nil
	}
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

// gather has the next Release send a log's staged batch.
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
	l.inFlight, l.staged, l.end = l.staged, l.inFlight, l.next
	l.enter(putting, 1)
	l.data.Put(l.inFlight.bytes, int(l.published-l.data.Base), l)
	l.p.Process.Engine.Push()
}

// receive has an idle log take a large record of s straight into its place.
func (l *log) receive(s *session, record *pml.Incoming) {
	size := record.Size()
	span := worker.Span{Memory: &l.data.Memory, Offset: int(l.next - l.data.Base), Len: size}
	l.next += uint64(size)
	l.end = l.next
	l.inFlight.join(s)
	l.enter(receiving, 1)
	l.p.Receive(&worker.Transfer{Span: span, Peer: s.initiator, Active: record, Size: size, Done: l.Complete})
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

// ordered reports whether an update of the tail cannot overtake a completed put of the data. That holds when both are
// emulated by messages, because one endpoint delivers those in order. A put to a device may still fail, however.
func (l *log) ordered() bool {
	if l.data.Remote == nil || l.pointer.Remote == nil || l.data.Remote.Kind != btl.HostMemory {
		return false
	}
	put, _, _ := l.data.Remote.Support()
	_, _, atomics := l.pointer.Remote.Support()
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
		l.endPhase(l.err)
	case l.phase == putting && l.ordered():
		// Here the flush is needed only to collect the put's errors. It is sent right after the update of the tail, so
		// that the client reads and answers both at once.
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
		l.endPhase(wire.ErrTailMoved)
	default:
		l.endPhase(nil)
	}
}

// endPhase ends what the log was doing, and starts the batch that has gathered meanwhile.
func (l *log) endPhase(err error) {
	ended := l.phase
	l.phase, l.cached = noPhase, err == nil
	l.hold(-1)
	switch ended {
	case loading:
		l.next, l.published, l.loadErr = l.found, l.found, err
	case overwriting:
		l.published = l.next
		l.answerRewind(err)
	default:
		l.published = l.end
		l.inFlight.finish(l.p.Budget, err)
		if err != nil {
			l.staged.finish(l.p.Budget, err)
		}
	}
	l.checkWatcher()
	switch {
	case len(l.staged.sessions) > 0:
		l.launch()
	case ended == loading:
		l.p.loaded.Push(l)
	default:
		l.rest()
	}
	l.changed()
}

func (b *batch) finish(budget *worker.Budget, err error) {
	for _, s := range b.sessions {
		s.finish(wire.Append, err)
	}
	if errors.Is(err, btl.ErrMemoryInUse) { // the put may still read it
		budget.Add(-cap(b.bytes))
		b.bytes, b.buffer = nil, nil
	}
	b.free(budget)
	b.sessions = b.sessions[:0]
}
