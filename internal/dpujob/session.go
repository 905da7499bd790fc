package dpujob

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/stats"
)

// A session is two JSON values each way: the launcher sends a request and gets
// a reply; it sends true, to stop, and gets a stats.Report. Hanging up stops the worker too.

// version changes with these messages.
const version = 1

type request struct {
	Version int
	// Status asks a service for its jobs, in place of starting one.
	Status bool
	Spec   Spec
}

type reply struct {
	Card        []byte
	Jobs        []JobStatus
	Err         string
	NoTransport bool
}

// maxSession bounds all that one side reads from the other.
const maxSession = 16 << 20

type channel struct {
	conn io.Closer
	in   *json.Decoder
	out  *json.Encoder
}

func newChannel(conn io.ReadWriteCloser) channel {
	return channel{conn, json.NewDecoder(io.LimitReader(conn, maxSession)), json.NewEncoder(conn)}
}

func (c channel) ask(req request) (r reply, err error) {
	req.Version = version
	if err = c.out.Encode(req); err == nil {
		err = c.in.Decode(&r)
	}
	switch {
	case err != nil:
		return r, fmt.Errorf("talk to the DPU worker: %w", err)
	case r.NoTransport:
		return r, ErrNoTransport
	case r.Err != "":
		return r, errors.New(r.Err)
	}
	return r, nil
}

func (c channel) readRequest() (req request, err error) {
	if err := c.in.Decode(&req); err != nil {
		return req, fmt.Errorf("read the job's description: %w", err)
	}
	if req.Version != version {
		return req, fmt.Errorf("the worker speaks protocol version %d and its caller %d: build both from the same release", version, req.Version)
	}
	return req, nil
}

func (c channel) refuse(err error) error {
	return c.out.Encode(reply{Err: err.Error(), NoTransport: errors.Is(err, ErrNoTransport)})
}

// attend stays with a started worker until its job ends. Its error says why that was not in good order.
func (c channel) attend(w *Worker) error {
	// Ranks would wait for ever for a worker that has failed but stays connected.
	defer context.AfterFunc(w.serving, func() { c.conn.Close() })()
	var stop bool
	err := c.out.Encode(reply{Card: w.Card()})
	if err == nil {
		err = c.in.Decode(&stop)
	}
	if err != nil {
		return cmp.Or(context.Cause(w.serving), err)
	}
	return c.out.Encode(w.Report())
}

// Serve runs a worker for the launcher at the other end of conn, until that ends the job.
func Serve(conn io.ReadWriteCloser) error {
	defer conn.Close()
	c := newChannel(conn)
	req, err := c.readRequest()
	var w *Worker
	if err == nil {
		w, err = Start(req.Spec)
	}
	if err != nil {
		if c.refuse(err) == nil {
			return nil // the launcher reports it
		}
		return err
	}
	_ = c.attend(w) // a launcher that has gone has its own story to tell
	return errors.Join(context.Cause(w.serving), w.Close())
}

// A Session is a launcher's hold on a worker.
type Session struct {
	channel
	card    []byte
	closing atomic.Bool

	// ended is closed once report or err is set.
	ended  chan struct{}
	report stats.Report
	err    error
}

// Open has the worker at the other end of conn serve a job. On failure it closes conn.
func Open(conn io.ReadWriteCloser, spec Spec) (*Session, error) {
	s := &Session{channel: newChannel(conn), ended: make(chan struct{})}
	r, err := s.ask(request{Spec: spec})
	if err != nil {
		conn.Close()
		return nil, err
	}
	s.card = r.Card
	go func() {
		if s.err = s.in.Decode(&s.report); errors.Is(s.err, io.EOF) || errors.Is(s.err, io.ErrUnexpectedEOF) {
			s.err = errors.New("it has stopped")
		}
		close(s.ended)
	}()
	return s, nil
}

// Card returns the worker's card, for the ranks of its host.
func (s *Session) Card() []byte { return s.card }

// Lost waits until the session has ended. It returns why, or nil if that was by Close.
func (s *Session) Lost() error {
	if <-s.ended; s.closing.Load() {
		return nil
	}
	return s.err
}

// Close ends the job on the worker and returns its counters.
func (s *Session) Close() (stats.Report, error) {
	s.closing.Store(true)
	// A worker that does not answer must not keep its job from ending.
	giveUp := time.AfterFunc(closePatience, func() { s.conn.Close() })
	_ = s.out.Encode(true) // if this fails, so does the reading
	<-s.ended
	if giveUp.Stop() {
		s.conn.Close()
	}
	if s.err != nil {
		return stats.Report{}, fmt.Errorf("talk to the DPU worker: %w", s.err)
	}
	return s.report, nil
}

const closePatience = 5 * time.Second
