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
	*channel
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
func OpenSession(conn io.ReadWriteCloser, spec Spec) (*Session, error) {
	s := &Session{channel: newChannel(conn), ended: make(chan struct{})}
	r, err := s.ask(request{Spec: spec})
	for rank := 0; err == nil && rank < spec.LocalSize; rank++ {
		if r.Roster.For(rank) == nil {
			err = fmt.Errorf("the DPU worker names no thread for its host's rank %d", rank)
		}
	}
	var ahead int64
	if err == nil && spec.Inspect.Trace {
		ahead, err = trace.ClockAhead(s.readClock)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	s.roster = r.Roster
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
	var n notice
	err := s.send(tellTime)
	if err == nil {
		err = s.receive(&n)
	}
	if err != nil {
		return 0, fmt.Errorf("talk to the DPU worker: %w", err)
	}
	return n.Now, nil
}

func (s *Session) askForSample() { _ = s.send(sendSample) } // if this fails, so does the reading

// listen reads the worker's notices up to its counters, which come last.
func (s *Session) listen(spec Spec, ahead int64) error {
	for {
		var n notice
		switch err := s.receive(&n); {
		case err != nil:
			return err
		case n.Report != nil:
			s.report = *n.Report
			return nil
		case n.Now != 0:
			s.pings.answer(n.Now)
		case n.Activity != nil:
			s.descriptions.answer(n.Activity.Lines)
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

// Lost waits until the session has ended. It returns why, or nil if that was by Close.
func (s *Session) Lost() error {
	<-s.ended
	if s.closing.Load() {
		return nil
	}
	return s.err
}

// Close ends the job on the worker and returns its counters.
func (s *Session) Close() (trace.Stats, error) {
	s.closing.Store(true)
	// A worker that does not answer must not keep its job from ending.
	giveUp := time.AfterFunc(closeTimeout, func() { s.conn.Close() })
	_ = s.send(stop) // if this fails, so does the reading
	<-s.ended
	if giveUp.Stop() {
		s.conn.Close()
	}
	if s.err != nil {
		return trace.Stats{}, fmt.Errorf("talk to the DPU worker: %w", s.err)
	}
	return s.report, nil
}

const closeTimeout = 5 * time.Second
