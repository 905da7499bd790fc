package pml

import (
	"context"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// awaited describes the message that Await is waiting for. It is in use while sink is not nil.
type awaited struct {
	Envelope
	context *Context
	peer    btl.PeerID
	size    int
	sink    Sink
	taken   bool
}

// Await is a fast path for receiving an eager message whose size and whole envelope, signature included, are known. It
// needs no request, and the context's checker does not see the message. It gives up as soon as anything else happens in
// the context, and reports whether sink took the message. If not, the caller posts an ordinary receive.
func (c *Context) Await(ctx context.Context, from btl.PeerID, e Envelope, size int, sink Sink) bool {
	a := &c.awaited
	if a.sink != nil || !c.nothingQueued() || c.layer.process.Lost(from) != nil || c.closedBy != nil {
		return false
	}
	if !c.sweepDue {
		c.scheduleSweep()
	}
	// The fields are copied one by one. A wider load would have to wait for the stores of the message just sent.
	a.Source, a.Tag, a.Signature = e.Source, e.Tag, e.Signature
	a.context, a.peer, a.size, a.sink, a.taken = c, from, size, sink, false
	_ = c.layer.process.Engine.Wait(ctx, &c.arrived, a) // the usual receive meets the same error
	a.sink = nil
	raw.RaceSync()
	return a.taken
}

// nothingQueued reports whether the context has no unexpected message, no posted receive and no revocation. Only then
// can a message skip matching without overtaking something.
func (c *Context) nothingQueued() bool {
	return c.arrivalOrder.first == nil && c.posted.first == nil && c.exact.count == 0 && c.wild.first == nil && c.revoked == nil
}

// offerAwaited hands an eager message to Await's sink if it is the awaited one, and reports whether it was.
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
