package client

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A stream asks for credit after every creditEvery bytes, and stops sending while maxCredits of those requests are
// unanswered. That bounds what its worker has to queue.
const (
	creditEvery = 128 << 10
	maxCredits  = 4
	// requestCost is added to the bytes of each request, for the memory that its entry in that queue takes.
	requestCost = 64
)

// A Stream carries one origin's appends and scatters to one log, each kind in order.
type Stream struct {
	in     *Initiator
	owner  btl.PeerID
	worker *bml.Peer
	target Target
	// id identifies the stream in this rank, and number at the worker. They are equal, except that a plain stream's
	// number is 0.
	id, number uint32
	// users counts the domains that share a plain stream.
	users int
	// err ends the stream. peerFailed says that its worker or owner is lost, so that no reply is due.
	err        error
	peerFailed bool
	// The flags in always are set on every request, and those in once only on the next.
	always, once wire.Flags

	packSize int
	// directSize is the payload from which a scatter is written straight into the transport, without a pack.
	directSize int
	appends    appendPack
	scatters   scatterPack
	// held says that the engine will call Release.
	held bool

	uncredited, creditsDue int
	// dirty says that something was issued since the last flush was sent.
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
}

func (s *Stream) String() string {
	return fmt.Sprintf("%s to take appends or scatters for %s", s.in.process.Name(s.worker.ID), s.in.process.Name(s.owner))
}

// awaitCredit waits until the stream may start another request. It releases the lock if it waits.
func (s *Stream) awaitCredit(ctx context.Context) error {
	for s.err == nil && s.creditsDue >= maxCredits {
		if err := s.in.process.Engine.Wait(ctx, &s.replied, s); err != nil {
			return err
		}
	}
	return cmp.Or(s.err, progress.Err(ctx))
}

// send sends a request whose payload is first and then second.
func (s *Stream) send(req *wire.Request, first, second []byte) {
	payload := s.begin(req, len(first)+len(second))
	copy(payload[copy(payload, first):], second)
	s.worker.End(tags.RDMO)
}

// begin starts a request, and returns room for its payload. The caller fills that and ends the message.
func (s *Stream) begin(req *wire.Request, payload int) []byte {
	header := req.Op.HeaderSize()
	size := header + payload
	req.Client, req.Stream = s.target.Client, s.number
	if s.number != 0 {
		req.Tail = s.target.Tail
	}
	req.Flags, s.once = req.Flags|s.always|s.once, 0
	s.uncredited += size + requestCost
	if s.uncredited >= creditEvery && req.Op != wire.Flush {
		req.Flags |= wire.WantCredit
		s.uncredited = 0
		s.creditsDue++
	}
	if r := s.in.process.Engine.Trace; r != nil && req.Op != wire.Flush {
		r.Mark(trace.Event{Name: req.Op.String(), Peer: int64(s.owner), Tag: trace.None, Bytes: int64(payload)})
	}
	b := s.worker.Begin(size)
	req.PutHeader(b)
	return b[header:]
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
	switch r.Kind {
	case wire.Credit:
		s.creditsDue--
	case wire.StreamFlushed, wire.Flushed:
		s.flushesDone = r.ID & (1<<flushShift - 1)
		s.report.Stored += r.Stored
		s.report.Dropped += r.Dropped
	case wire.Refused:
		s.report.Err = cmp.Or(s.report.Err, fmt.Errorf("%s refused a request: %w", s.in.process.Name(s.worker.ID), r.Status.Err()))
	}
	s.replied.Broadcast()
	s.forgetIfDone()
}

func (s *Stream) fail(err error) {
	s.err = cmp.Or(s.err, err)
	s.appends.reset()
	s.scatters.reset()
	s.replied.Broadcast()
	s.forgetIfDone()
}

// forgetIfDone drops a stream that has ended, once its last flush has been answered or never will be.
func (s *Stream) forgetIfDone() {
	if s.err != nil && (s.peerFailed || s.flushesDone == s.flushesSent) && s.in.streams[s.id] == s {
		delete(s.in.streams, s.id)
	}
}

// Close drops what has not been sent, and fails every call with btl.ErrClosed.
func (s *Stream) Close() { s.fail(btl.ErrClosed) }
