package offload

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// A session is a stream of JSON values in each direction. It starts with the launcher's request and the worker's reply.
// Then the launcher sends instructions and the worker sends notices, until stop is answered with the counters. Closing
// the connection also stops the worker.

// version has to change whenever these messages do.
const version = 5

type request struct {
	Version int
	// Status asks a service for its jobs, in place of starting one.
	Status bool
	Spec   Spec
}

type reply struct {
	Roster      Roster
	Jobs        []JobStatus
	Service     ServiceInfo
	Err         string
	NoTransport bool
}

type instruction string

const (
	tellTime instruction = "time"
	// sendSample lets the worker send its next sample. The last samples of a job are sent without it.
	sendSample instruction = "sample"
	describe   instruction = "describe"
	stop       instruction = "stop"
)

// A notice is a message from the worker. Exactly one of its fields is set.
type notice struct {
	Now      int64         `json:",omitempty"`
	Sample   *trace.Sample `json:",omitempty"`
	Activity *activity     `json:",omitempty"`
	Report   *trace.Stats  `json:",omitempty"`
}

type activity struct{ Lines []string }

// maxValue bounds what one side reads from the other at a time.
const maxValue = 32 << 20

// A channel is either end of a session. One goroutine may receive, and any number may send.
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
