package pml

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// traceEager records a message that has left at once.
func (c *Context) traceEager(to btl.PeerID, tag uint64, size int) {
	c.layer.trace.Mark(trace.Event{Name: "Send", Peer: int64(to), Tag: int64(tag), Bytes: int64(size), Detail: c.Name})
}

// traceWait records the wait for a request as a span. It ignores errors, because Wait meets them again.
func (r *Request) traceWait(ctx context.Context, generation uint64, all func() fmt.Stringer) {
	if r.generation != generation {
		return
	}
	l := r.layer
	span := l.trace.Begin(r.event())
	defer span.End()
	for r.generation == generation && !r.Done() && l.process.Engine.WaitAmong(ctx, &r.signal, r, all) == nil {
		continue
	}
	if r.generation == generation {
		span.Event = r.event()
	}
}

// event describes the request as far as it is known. A receive has its final peer, tag and size once it is matched.
func (r *Request) event() trace.Event {
	e := trace.Named("Recv")
	if r.context != nil {
		e.Detail = r.context.Name
	}
	if r.sending {
		e.Name = "Send"
	}
	if r.peer != NoPeer {
		e.Peer = int64(r.peer)
	}
	if r.ignore == 0 && r.context != nil {
		e.Tag = int64(r.Tag)
	}
	if r.state != posted {
		e.Bytes = int64(r.size)
	}
	return e
}
