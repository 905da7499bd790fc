package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// A Report says what became of a stream's requests since the previous report.
type Report struct {
	// Stored and Dropped count appends. All that were stored came before all that were dropped.
	Stored, Dropped int
	// Err is the first refusal, and Panic the first of a procedure, which unlike a refusal loses no other work.
	Err, Panic error
}

func (r *Report) add(err error) {
	if errors.Is(err, wire.ErrPanicked) {
		r.Panic = cmp.Or(r.Panic, err)
	} else {
		r.Err = cmp.Or(r.Err, err)
	}
}

// A Ticket stands for what was issued before a flush.
type Ticket struct {
	flush uint64
	// losses is the value of Stream.losses when the flush began.
	losses uint64
}

// Flushed reports whether a flush would have nothing to wait for and nothing to report.
func (s *Stream) Flushed() bool { return !s.unconfirmed() && s.report == Report{} }

func (s *Stream) unconfirmed() bool { return s.dirty || s.flushesDone < s.flushesSent }

// Lost returns the error that has ended the stream, if that has left requests unconfirmed.
func (s *Stream) Lost() error {
	if s.unconfirmed() {
		return s.err
	}
	return nil
}

// StartFlush sends all that has been issued.
func (s *Stream) StartFlush() Ticket {
	if s.dirty && s.err == nil {
		s.sendAppends()
		s.sendScatters()
		s.submitFlush()
		s.dirty = false
	}
	return Ticket{s.flushesSent, s.losses}
}

func (s *Stream) submitFlush() {
	s.flushesSent++
	s.submit(&request{Request: wire.Request{Op: wire.Flush, Flags: wire.Fence, Count: uint64(s.id)<<flushShift | s.flushesSent}})
}

func (s *Stream) await(ctx context.Context, ticket Ticket) error {
	for s.err == nil && s.flushesDone < ticket.flush {
		if err := s.wait(ctx); err != nil {
			return err
		}
	}
	if s.dirty || s.flushesDone < ticket.flush {
		return s.err
	}
	return nil
}

// AwaitApplied is like AwaitFlush, but leaves the report to the next flush. It fails if a request was refused.
func (s *Stream) AwaitApplied(ctx context.Context, ticket Ticket) error {
	err := s.await(ctx, ticket)
	return cmp.Or(err, s.report.Err)
}

// Probe fails if the worker no longer serves the stream's owner.
func (s *Stream) Probe(ctx context.Context) error {
	s.dirty = true
	return s.AwaitApplied(ctx, s.StartFlush())
}

// AwaitAnswer waits until nothing that preceded the ticket can still take effect, even if the stream is closed meanwhile.
func (s *Stream) AwaitAnswer(ticket Ticket) {
	for !s.peerFailed && s.flushesDone < ticket.flush {
		if s.wait(context.Background()) != nil {
			return
		}
	}
}

// AwaitFlush waits until all that preceded the ticket has taken effect.
// What a cancelled wait would have reported goes into the next report.
func (s *Stream) AwaitFlush(ctx context.Context, ticket Ticket) (Report, error) {
	if err := s.await(ctx, ticket); err != nil {
		return Report{}, err
	}
	report := s.report
	s.report = Report{}
	// The worker drops appends until the caller has been told, so that what was stored is always a prefix.
	if report.Dropped > 0 {
		s.once |= wire.Resume
	}
	switch {
	case report.Dropped > 0 || report.Err != nil || report.Panic != nil:
		s.lastLoss = report
		s.losses++
	case s.losses != ticket.losses:
		// Another flush has taken the report meanwhile, and the requests that were lost may be this caller's.
		report = s.lastLoss
	}
	return report, nil
}
