package offload

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// A session starts with the launcher's Request and the worker's Reply. Then the launcher sends instructions and the
// worker sends notices, until Stop is answered with the counters. Closing the connection also stops the worker.
//
// A service first replies with its ServiceInfo, and gets an Offer. Once it has started the worker, it relays the rest.

// version has to change whenever these messages do.
const version = 6

// A Purpose says what a Request is for.
type Purpose string

// Only a service takes other requests than those for a job.
const (
	ForJob    Purpose = ""
	ForCheck  Purpose = "check"
	ForStatus Purpose = "status"
)

// A Request is the caller's first message.
type Request struct {
	Version int
	Purpose Purpose `json:",omitempty"`
	// Heartbeat, unless it is 0, is how often the caller wants one.
	Heartbeat time.Duration `json:",omitempty"`
	Spec      Spec
}

// A Reply answers a Request or an Offer.
type Reply struct {
	Roster  Roster          `json:",omitzero"`
	Service ServiceInfo     `json:",omitzero"`
	Status  json.RawMessage `json:",omitempty"`
	// Lacking asks for the bytes of the offered program, after which comes another reply.
	Lacking     bool   `json:",omitempty"`
	Err         string `json:",omitempty"`
	NoTransport bool   `json:",omitempty"`
}

// A ServiceInfo says what a godpu is, and what it allows.
type ServiceInfo struct {
	Version string `json:"version"`
	// Platform is GOOS/GOARCH.
	Platform      string `json:"platform"`
	AllowPrograms bool   `json:"allow_programs"`
	Draining      bool   `json:"draining"`
	MaxJobs       int    `json:"max_jobs"`
	// Memory is the bytes that each job may use, and ResidentMemory those of them that its windows may.
	Memory         int `json:"job_memory_bytes"`
	ResidentMemory int `json:"job_resident_window_bytes"`
}

// An Offer names the executable that has to be a job's worker. The zero Offer leaves that to the service.
type Offer struct {
	// Sum is its SHA-256, in hexadecimal.
	Sum  string
	Size int64
	// Args are bytes, because JSON would alter a string that is not UTF-8.
	Args [][]byte
}

// An Instruction is a message to a running worker.
type Instruction string

const (
	tellTime Instruction = "time"
	// sendSample lets the worker send its next sample. The last samples of a job are sent without it.
	sendSample Instruction = "sample"
	describe   Instruction = "describe"
	// TellState is a service's own instruction, whose answer it does not relay.
	TellState Instruction = "state"
	// Stop ends the job.
	Stop Instruction = "stop"
)

// A Notice is a message from a running worker. Exactly one of its fields is set.
type Notice struct {
	Now      int64         `json:",omitempty"`
	Sample   *trace.Sample `json:",omitempty"`
	Activity *State        `json:",omitempty"`
	State    *State        `json:",omitempty"`
	Report   *trace.Stats  `json:",omitempty"`
	// Err is from a service, and says why the job has lost its worker.
	Err string `json:",omitempty"`
}

// A State says what a worker is doing.
type State struct {
	// Procedures has a line for each that has not returned.
	Procedures []string
	// Counts is nil if one of those keeps the worker from counting.
	Counts *Counts `json:",omitempty"`
}

// Counts are a worker's counters, and the numbers of things that it holds.
type Counts struct {
	Held map[string]int
	trace.Stats
}

// Ask sends a request and returns its reply.
func (c *Channel) Ask(req Request) (Reply, error) {
	req.Version = version
	if err := c.Send(req); err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrHungUp, err)
	}
	return c.readReply()
}

// ErrHungUp means that no reply has come, as opposed to a refusal.
var ErrHungUp = errors.New("no answer from the DPU worker")

func (c *Channel) readReply() (r Reply, err error) {
	switch err := c.Receive(&r); {
	case err != nil:
		return r, fmt.Errorf("%w: %w", ErrHungUp, err)
	case r.NoTransport:
		return r, ErrNoTransport
	case r.Err != "":
		return r, errors.New(r.Err)
	}
	return r, nil
}

// ReadRequest reads the caller's first message.
func (c *Channel) ReadRequest() (req Request, err error) {
	if err := c.Receive(&req); err != nil {
		return req, fmt.Errorf("read the job's description: %w", err)
	}
	if req.Version != version {
		return req, fmt.Errorf("the worker speaks protocol version %d and its caller %d: build both from the same release", version, req.Version)
	}
	return req, nil
}

// Refuse sends an error, which the other end takes for a Reply or a Notice, whichever it is waiting for.
func (c *Channel) Refuse(err error) error {
	return c.Send(Reply{Err: err.Error(), NoTransport: errors.Is(err, ErrNoTransport)})
}
