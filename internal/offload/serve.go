package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// serveJob follows the launcher's instructions for a started worker until the job ends. It returns an error if the job
// has not ended by stop.
func (c *channel) serveJob(w *Standalone) error {
	// Ranks would wait for ever for a worker that has failed but stays connected.
	defer context.AfterFunc(w.serving, func() { c.conn.Close() })()
	err := c.send(reply{Roster: w.Roster()})
	for connected := false; err == nil; {
		var in instruction
		err = c.receive(&in)
		switch {
		case err != nil:
		case in == tellTime:
			err = c.send(notice{Now: trace.Now()})
		case in == describe:
			err = c.send(notice{Activity: &activity{w.Describe()}})
		case in == sendSample && connected:
			w.feed.Taken()
		case in == sendSample:
			connected = true
			w.feed.Connect(func(s trace.Sample) { _ = c.send(notice{Sample: &s}) }) // if this fails, so does receive
		case in == stop:
			w.feed.WrapUp()
			report := w.Report()
			return c.send(notice{Report: &report})
		default:
			err = fmt.Errorf("unknown instruction %.32q", in)
		}
	}
	c.conn.Close() // unblocks a goroutine that is still sending a sample
	return cmp.Or(context.Cause(w.serving), err)
}

// ServeSession runs a worker for the launcher at the other end of conn, until that ends the job. The worker takes the
// process over.
func ServeSession(conn io.ReadWriteCloser) error {
	defer conn.Close()
	c := newChannel(conn)
	req, err := c.readRequest()
	var w *Standalone
	if err == nil {
		w, err = startAlone(req.Spec)
	}
	if err != nil {
		if c.refuse(err) == nil {
			return nil // the launcher reports it
		}
		return err
	}
	_ = c.serveJob(w) // if the launcher has gone, it reports that itself
	return errors.Join(context.Cause(w.serving), w.Close())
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
