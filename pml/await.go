package pml

import (
	"context"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// awaited is the message that Await waits for, while sink is not nil.
type awaited struct {
	Envelope
	context *Context
	peer    btl.PeerID
	size    int
	sink    Sink
	taken   bool
}

// Await is the short way to receive an eager message whose envelope, note included, and size are known.
// It needs no request, and the message is not screened. It gives up on anything else that
// happens in the context, and reports whether sink took the message; if not, the caller receives it as usual.
func (c *Context) Await(ctx context.Context, from btl.PeerID, e Envelope, size int, sink Sink) bool {
	a := &c.awaited
	if a.sink != nil || !c.nothingQueued() || c.layer.process.Lost(from) != nil || c.closedBy != nil {
		return false
	}
	if !c.sweepDue {
		c.scheduleSweep()
	}
	// Copying e as a whole would stall until the message just sent has left the core.
	a.Source, a.Tag, a.Signature = e.Source, e.Tag, e.Signature
	a.context, a.peer, a.size, a.sink, a.taken = c, from, size, sink, false
	_ = c.layer.process.Engine.Wait(ctx, &c.arrived, a) // the usual receive meets the same error
	a.sink = nil
	raw.RaceSync()
	return a.taken
}

// nothingQueued reports whether a message can be taken without overtaking another, or a receive, or a revocation.
func (c *Context) nothingQueued() bool {
	return c.arrivalOrder.first == nil && c.posted.first == nil && c.exact.count == 0 && c.wild.first == nil && c.revoked == nil
}

// offerAwaited reports whether an eager message was the awaited one.
func (c *Context) offerAwaited(from btl.PeerID, e Envelope, data []byte) bool {
	a := &c.awaited
	if a.taken || a.Tag != e.Tag || a.Source != e.Source || a.Signature != e.Signature || a.size != len(data) || !c.nothingQueued() {
		return false
	}
	a.taken = true
	a.sink.Take(data)
	c.layer.credit(from, len(data))
	c.arrived.Broadcast()
	return true
}

func (a *awaited) String() string {
	return (&Request{Envelope: a.Envelope, layer: a.context.layer, context: a.context, peer: a.peer}).String()
}
