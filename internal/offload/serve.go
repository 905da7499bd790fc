package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// ServeSession runs a worker for the launcher at the other end of conn, until that ends the job. The worker takes the
// process over, and the caller must then exit, since a procedure may still be running.
func ServeSession(conn io.ReadWriteCloser) error {
	defer conn.Close()
	c := NewChannel(conn)
	req, err := c.ReadRequest()
	var w *Standalone
	if err == nil {
		w, err = startAlone(req.Spec)
	}
	if err != nil {
		if c.Refuse(err) == nil {
			return nil // the launcher reports it
		}
		return err
	}
	go c.Beat(w.serving, req.Heartbeat, func() bool { return true })
	_ = c.serveJob(w) // if the launcher has gone, it reports that itself
	return errors.Join(context.Cause(w.serving), unlessStuck(w, w.Close))
}

// startAlone starts a worker that has the process to itself. A shard that polls keeps its P, so one more is needed for
// the session and for making connections.
func startAlone(spec Spec) (*Standalone, error) {
	plan, err := spec.plan()
	if err != nil {
		return nil, err
	}
	runtime.GOMAXPROCS(len(plan) + 1)
	return startShards(spec, plan)
}

// serveJob follows the launcher's instructions for a started worker until the job ends. It returns an error if the job
// has not ended by Stop.
func (c *Channel) serveJob(w *Standalone) error {
	// Ranks would wait for ever for a worker that has failed but stays connected.
	defer context.AfterFunc(w.serving, func() { c.conn.Close() })()
	err := c.Send(Reply{Roster: w.Roster()})
	for connected := false; err == nil; {
		var in Instruction
		err = c.Receive(&in)
		switch {
		case err != nil:
		case in == tellTime:
			err = c.Send(Notice{Now: trace.Now()})
		case in == describe:
			err = c.Send(Notice{Activity: &State{Procedures: w.Describe()}})
		case in == TellState:
			err = c.Send(Notice{State: stateOf(w)})
		case in == sendSample && connected:
			w.feed.Taken()
		case in == sendSample:
			connected = true
			w.feed.Connect(func(s trace.Sample) { _ = c.Send(Notice{Sample: &s}) }) // if this fails, so does Receive
		case in == Stop:
			w.feed.WrapUp()
			return c.Send(Notice{Report: new(unlessStuck(w, w.Report))})
		default:
			err = fmt.Errorf("unknown instruction %.32q", in)
		}
	}
	c.conn.Close() // unblocks a goroutine that is still sending a sample
	return cmp.Or(context.Cause(w.serving), err)
}

func stateOf(w *Standalone) *State {
	// Looking first keeps every question from leaving a goroutine behind.
	if lines := w.Describe(); lines != nil {
		return &State{Procedures: lines}
	}
	counts := unlessStuck(w, func() *Counts { return &Counts{w.Held(), w.Report()} })
	return &State{w.Describe(), counts}
}

// stuckCheck spaces the looks for a procedure that does not return.
const stuckCheck = 200 * time.Millisecond

// unlessStuck returns the result of f, which takes the shards' locks. If a procedure keeps one, it returns zero.
func unlessStuck[T any](w *Standalone, f func() T) (zero T) {
	result := make(chan T, 1)
	go func() { result <- f() }()
	for range closeTimeout / stuckCheck {
		select {
		case r := <-result:
			return r
		case <-time.After(stuckCheck):
		}
		if w.Describe() != nil {
			break
		}
	}
	return zero
}
