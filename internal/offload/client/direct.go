package client

import (
	"cmp"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// An origin that maps a log copies its packs there itself, when nothing is in the way. A pack that does not fit, or
// finds the tail locked, goes to the worker, which alone waits, drops and refuses. The stream then sends one request at
// a time, so that the next can be tried directly again without overtaking.

// ByOrigin marks the counters of appends and scatters that their origin has applied.
const ByOrigin = "by origin"

// A Mapping is a log in this address space.
type Mapping struct {
	Tail *wire.SharedTail
	// Data is all that may be appended to, and Base its address in the owner.
	Data []byte
	Base uint64
}

// A log larger than maxCached will not be in any cache when it is read, so records of minStreamed bytes or more bypass
// the caches.
const (
	maxCached   = 4 << 20
	minStreamed = 4 << 10
)

func (m *Mapping) store(address uint64, records []byte) {
	dst := m.Data[address-m.Base:][:len(records)]
	if len(m.Data) > maxCached && len(records) >= minStreamed && !raw.Overlap(dst, records) {
		raw.Stream(dst, records)
	} else {
		raw.Copy(dst, records)
	}
}

// A directPath is a stream's state for appending without the worker.
type directPath struct {
	// shared is nil unless the stream may.
	shared      *Mapping
	directCount *trace.Count
	// told is for SharedTail.Unlock.
	told uint64
	// viaWorker says that the worker has counts for the next flush, and dropping that it drops the stream's appends.
	viaWorker, dropping bool
}

// Share lets the stream append to a mapping, which has to last until the stream is closed.
func (s *Stream) Share(m Mapping) {
	if s.err == nil && s.onHost() {
		s.shared, s.window = &m, 0
		s.directCount = s.in.process.Issued.To(int(s.owner), s.worker.Transport.Name, "append", ByOrigin)
	}
}

// applyDirectly executes a request that has none before it, and reports whether it could.
func (s *Stream) applyDirectly(r *request) bool {
	switch {
	case s.shared == nil || s.dropping:
		return false
	case r.Op == wire.Flush && !s.viaWorker:
		s.flushesDone = r.Count & (1<<flushShift - 1)
		return true
	case r.Op == wire.PackedAppend && s.appendDirectly(r.first, int(r.Count)):
		r.countIn(s.directCount)
		return true
	}
	return false
}

var errLockBroken = fmt.Errorf("%w: the DPU worker gave this rank up during an append, which may have overwritten others", btl.ErrPeerFailed)

// appendDirectly reports false if the records have to go to the worker.
func (s *Stream) appendDirectly(records []byte, count int) bool {
	m := s.shared
	if !m.Tail.TryLock(s.in.process.Self) {
		return false
	}
	tail := m.Tail.Tail.Load()
	fits := len(records) <= len(m.Data) && tail-m.Base <= uint64(len(m.Data)-len(records))
	if fits {
		m.store(tail, records)
		if !m.Tail.HeldBy(s.in.process.Self) {
			s.report.Err = cmp.Or(s.report.Err, errLockBroken)
			return true
		}
		raw.RaceSync()
		m.Tail.Tail.Store(tail + uint64(len(records)))
		s.report.Stored += count
	}
	if m.Tail.Unlock(&s.told) {
		moved := wire.Request{Client: s.target.Client, Op: wire.TailMoved, Tail: s.target.Tail}
		moved.PutHeader(s.worker.Begin(moved.Op.HeaderSize()))
		s.worker.End(tags.RDMO)
	}
	return fits
}
