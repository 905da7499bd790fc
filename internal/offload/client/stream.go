package client

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Stream carries one origin's appends and scatters to one log, each kind in order; or all its operations to one
// resident part.
type Stream struct {
	appends  appendPack
	scatters scatterPack
	// maxPayload is the most that a request can carry, and packSize and scatterSize are the sizes of full packs.
	maxPayload, packSize, scatterSize int
	// held says that the engine will call Release.
	held bool

	in     *Initiator
	owner  btl.PeerID
	worker *bml.Peer
	target Target
	// id identifies the stream in this rank, and number at the worker. They are equal, except that a plain stream's
	// number is 0.
	id, number uint32
	// users counts the domains that share a plain stream.
	users int
	// err ends the stream. peerFailed says that its worker or owner is lost, so that no reply need be waited for.
	err        error
	peerFailed bool
	// The flags in always are set on every request, and those in once only on the next.
	always, once wire.Flags
	// These are those of StreamOptions.
	unbounded, resident bool

	outbox
	directPath

	// dirty says that something was issued since the last flush was started.
	dirty   bool
	onIssue func()
	// Flushes are numbered from 1, and answered in order.
	flushesSent, flushesDone uint64
	report                   Report
	replied                  progress.Signal
	// losses counts the reports of a drop or a refusal that flushes have returned, and lastLoss is the latest of them.
	losses   uint64
	lastLoss Report

	appendCount, scatterCount *trace.Count
	// partCount is the counter that a part's request has used last, and partCounted its name.
	partCount   *trace.Count
	partCounted string
	stall       *trace.Stall
}

func (s *Stream) String() string {
	name := s.in.process.Name
	if s.noRoom {
		return name(s.owner) + "'s consumer to make room in its queue"
	}
	worker, owner := name(s.worker.ID), name(s.owner)
	part, whose := "the resident part of "+owner, "for "+owner
	if s.worker.ID == s.owner { // the rank is its own worker
		part, whose = "its resident part", "to its part"
	}
	if p := s.Running(); p != nil {
		return fmt.Sprintf("%s to run %v on %s", worker, p, part)
	}
	if s.resident {
		return fmt.Sprintf("%s to serve %s", worker, part)
	}
	return fmt.Sprintf("%s to take appends or scatters %s", worker, whose)
}

// Err returns the error that has ended the stream, if any.
func (s *Stream) Err() error { return s.err }

// TracePeer implements trace.Peered.
func (s *Stream) TracePeer() int64 { return int64(s.owner) }

func (s *Stream) onHost() bool { return s.worker.Transport.Reach != btl.AnyHost }

// newPack returns the buffer for a pack of at least least bytes, and of full bytes if the rank can afford that.
func (s *Stream) newPack(least, full int) *pool.Buffer {
	share := 1 << bits.Len(uint(maxHeld/4/len(s.in.streams))) / 2
	buffer := pool.NewBuffer(max(min(max(share, minPack), full), least))
	s.in.held += cap(buffer.Bytes)
	s.hold()
	return buffer
}

// issued notes that a flush has something to do.
func (s *Stream) issued() {
	s.dirty = true
	if s.onIssue != nil {
		s.onIssue()
	}
}

// hold has the packs sent soon even if nothing else is issued.
func (s *Stream) hold() {
	s.issued()
	if !s.held {
		s.held = true
		s.in.process.Engine.Hold(s)
	}
}

// Release sends the packs. It implements progress.Batch.
func (s *Stream) Release() {
	s.held = false
	s.sendAppends()
	s.sendScatters()
}

func (s *Stream) handleReply(r *wire.Reply) {
	s.noRoom = r.Kind == wire.NoRoom
	s.dropping = s.dropping || r.Dropped > 0
	switch r.Kind {
	case wire.Credit:
		s.acknowledge()
	case wire.StreamFlushed, wire.Flushed:
		s.acknowledge()
		s.flushesDone, s.viaWorker = r.ID&(1<<flushShift-1), s.sent > 0
		s.report.Stored += r.Stored
		s.report.Dropped += r.Dropped
	case wire.Result:
		s.handleResult(r.Data)
	case wire.Failed:
		s.handleFailure(r)
	case wire.SendAgain:
		s.takeBack(uint16(r.ID))
	case wire.Refused:
		s.report.Err = cmp.Or(s.report.Err, fmt.Errorf("%s refused a request: %w", s.in.process.Name(s.worker.ID), r.Status.Err()))
	}
	s.pump()
	s.replied.Broadcast()
	s.forgetIfDone()
}

// fail ends the stream. Unless the worker is lost, the requests in the outbox still go there, behind them a flush whose
// answer lets both sides forget the stream.
func (s *Stream) fail(err error) {
	s.err, s.shared = cmp.Or(s.err, err), nil
	for _, buffer := range [...]*pool.Buffer{s.appends.buffer, s.scatters.buffer} {
		if buffer != nil {
			s.in.held -= cap(buffer.Bytes)
			buffer.Free()
		}
	}
	s.appends, s.scatters = appendPack{}, scatterPack{}
	s.failAccesses()
	if s.worker.Err() != nil {
		s.unsend()
		s.dropUnsent(false)
	} else if s.unbounded {
		s.dropUnsent(true)
	}
	if n := s.requests.Len(); n > 0 && s.requests.Items()[n-1].Op != wire.Flush {
		s.submitFlush()
		s.in.process.Engine.PushSoon()
	}
	s.replied.Broadcast()
	s.forgetIfDone()
}

func (s *Stream) forgetIfDone() {
	if s.err == nil || s.requests.Len() > 0 || s.in.streams[s.id] != s {
		return
	}
	delete(s.in.streams, s.id)
	if key := (plainKey{s.worker.ID, s.target.Client}); s.in.plain[key] == s {
		delete(s.in.plain, key)
	}
}

// Close drops the open packs, and fails every call with btl.ErrClosed.
func (s *Stream) Close() { s.fail(btl.ErrClosed) }
