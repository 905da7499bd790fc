package offload

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Session is a launcher's connection to a worker. The worker serves the job for as long as it lasts.
type Session struct {
	channel *Channel
	roster  Roster
	closing atomic.Bool

	pings        questions[int64]
	descriptions questions[[]string]

	// ended is closed once report or err is set.
	ended  chan struct{}
	report trace.Stats
	err    error
}

// OpenSession has the worker at the other end of conn serve a job. On failure it closes conn.
func OpenSession(conn io.ReadWriteCloser, spec Spec) (s *Session, err error) {
	c := NewChannel(conn)
	r, err := c.Ask(Request{Spec: spec})
	if err == nil {
		s, err = newSession(c, spec, r.Roster)
	}
	if err != nil {
		conn.Close()
	}
	return s, err
}

// newSession takes over a channel on which a worker has sent its roster.
func newSession(c *Channel, spec Spec, roster Roster) (_ *Session, err error) {
	s := &Session{channel: c, roster: roster, ended: make(chan struct{})}
	for rank := 0; err == nil && rank < spec.LocalSize; rank++ {
		if roster.For(rank) == nil {
			err = fmt.Errorf("the DPU worker names no thread for its host's rank %d", rank)
		}
	}
	var ahead int64
	if err == nil && spec.Inspect.Trace {
		ahead, err = trace.ClockAhead(s.readClock)
	}
	if err != nil {
		return nil, err
	}
	if spec.Inspect.Any() {
		s.askForSample()
	}
	go func() {
		s.err = s.listen(spec, ahead)
		if errors.Is(s.err, io.EOF) || errors.Is(s.err, io.ErrUnexpectedEOF) {
			s.err = errors.New("it has stopped")
		}
		close(s.ended)
	}()
	return s, nil
}

func (s *Session) readClock() (int64, error) {
	var n Notice
	err := s.channel.Send(tellTime)
	if err == nil {
		err = s.channel.Receive(&n)
	}
	if err != nil {
		return 0, fmt.Errorf("talk to the DPU worker: %w", err)
	}
	if n.Err != "" {
		return 0, dismissal(n.Err)
	}
	return n.Now, nil
}

func (s *Session) askForSample() { _ = s.channel.Send(sendSample) } // if this fails, so does the reading

// listen reads the worker's notices up to its counters, which come last.
func (s *Session) listen(spec Spec, ahead int64) error {
	for {
		var n Notice
		switch err := s.channel.Receive(&n); {
		case err != nil:
			return err
		case n.Err != "":
			return dismissal(n.Err)
		case n.Report != nil:
			s.report = *n.Report
			return nil
		case n.Now != 0:
			s.pings.answer(n.Now)
		case n.Activity != nil:
			s.descriptions.answer(n.Activity.Procedures)
		case n.Sample != nil && spec.Inspect.Any():
			for i := range n.Sample.Trace {
				n.Sample.Trace[i].Ahead = ahead
			}
			spec.Sampled(*n.Sample, s.askForSample)
		}
	}
}

// Roster returns what the ranks of the worker's host need in order to reach it.
func (s *Session) Roster() Roster { return s.roster }

// A dismissal is a service's word on why a job has lost its worker.
type dismissal string

func (d dismissal) Error() string { return string(d) }

// Lost waits until the session has ended. It returns why, or nil if that was by Close.
func (s *Session) Lost() error {
	<-s.ended
	// Ranks notice first that a worker has gone, so the reason may come after their end has led to Close.
	if _, dismissed := errors.AsType[dismissal](s.err); s.closing.Load() && !dismissed {
		return nil
	}
	return s.err
}

// Close ends the job on the worker and returns its counters.
func (s *Session) Close() (trace.Stats, error) {
	s.closing.Store(true)
	// A worker that does not answer must not keep its job from ending.
	giveUp := time.AfterFunc(closeTimeout, func() { s.channel.conn.Close() })
	_ = s.channel.Send(Stop) // if this fails, so does the reading
	<-s.ended
	if giveUp.Stop() {
		s.channel.conn.Close()
	}
	if s.err != nil {
		return trace.Stats{}, fmt.Errorf("talk to the DPU worker: %w", s.err)
	}
	return s.report, nil
}

const closeTimeout = 5 * time.Second
