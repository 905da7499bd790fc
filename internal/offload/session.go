package offload

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// A session is a stream of JSON values each way: a request and its reply, and
// then orders and notices, up to stop and the counters. Hanging up stops the worker too.

// version changes with these messages.
const version = 2

type request struct {
	Version int
	// Status asks a service for its jobs, in place of starting one.
	Status bool
	Spec   Spec
}

type reply struct {
	Address     []byte
	Jobs        []JobStatus
	Err         string
	NoTransport bool
}

type order string

const (
	tellTime order = "time"
	// sendSample allows the next sample. The last ones come without it.
	sendSample order = "sample"
	stop       order = "stop"
)

// A notice has one of its fields.
type notice struct {
	Now    int64         `json:",omitempty"`
	Sample *trace.Sample `json:",omitempty"`
	Report *trace.Stats  `json:",omitempty"`
}

// maxValue bounds what one side reads from the other at a time.
const maxValue = 32 << 20

// A channel has one receiver, and any number of senders.
type channel struct {
	conn    io.Closer
	limit   io.LimitedReader
	in      *json.Decoder
	sending sync.Mutex
	out     *json.Encoder
}

func newChannel(conn io.ReadWriteCloser) *channel {
	c := &channel{conn: conn, limit: io.LimitedReader{R: conn}, out: json.NewEncoder(conn)}
	c.in = json.NewDecoder(&c.limit)
	return c
}

func (c *channel) send(v any) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.out.Encode(v)
}

func (c *channel) receive(v any) error {
	c.limit.N = maxValue
	return c.in.Decode(v)
}

func (c *channel) ask(req request) (r reply, err error) {
	req.Version = version
	err = c.send(req)
	if err == nil {
		err = c.receive(&r)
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

func (c *channel) readRequest() (req request, err error) {
	if err := c.receive(&req); err != nil {
		return req, fmt.Errorf("read the job's description: %w", err)
	}
	if req.Version != version {
		return req, fmt.Errorf("the worker speaks protocol version %d and its caller %d: build both from the same release", version, req.Version)
	}
	return req, nil
}

func (c *channel) refuse(err error) error {
	return c.send(reply{Err: err.Error(), NoTransport: errors.Is(err, ErrNoTransport)})
}

// attend stays with a started worker until its job ends. Its error says why that was not in good order.
func (c *channel) attend(w *Standalone) error {
	// Ranks would wait for ever for a worker that has failed but stays connected.
	defer context.AfterFunc(w.serving, func() { c.conn.Close() })()
	err := c.send(reply{Address: w.Address()})
	for connected := false; err == nil; {
		var o order
		err = c.receive(&o)
		switch {
		case err != nil:
		case o == tellTime:
			err = c.send(notice{Now: trace.Now()})
		case o == sendSample && connected:
			w.feed.Taken()
		case o == sendSample:
			connected = true
			w.feed.Connect(func(s trace.Sample) { _ = c.send(notice{Sample: &s}) }) // receive fails too
		case o == stop:
			w.feed.WrapUp()
			report := w.Report()
			return c.send(notice{Report: &report})
		default:
			err = fmt.Errorf("unknown order %.32q", o)
		}
	}
	c.conn.Close() // a sample may be stuck in it
	return cmp.Or(context.Cause(w.serving), err)
}

// ServeSession runs a worker for the launcher at the other end of conn, until that ends the job.
func ServeSession(conn io.ReadWriteCloser) error {
	defer conn.Close()
	c := newChannel(conn)
	req, err := c.readRequest()
	var w *Standalone
	if err == nil {
		w, err = StartStandalone(req.Spec)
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
