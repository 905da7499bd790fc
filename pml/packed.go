package pml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// A Packer has the data of a message in scattered memory.
type Packer interface {
	// Pack fills buf with the data. It runs under the lock, and must neither keep buf nor call the layer.
	Pack(buf []byte)
}

// An Unpacker stores the data of a message in scattered memory.
type Unpacker interface {
	// Unpack stores data. It runs under the lock, and must neither keep data nor call the layer.
	Unpack(data []byte)
}

// TrySendPacked has from pack an eager message of size bytes straight into the transport's memory, and reports whether
// it did. If so, the caller must have the engine push. If not, nothing has happened, and Send finds out why.
func (c *Context) TrySendPacked(to btl.PeerID, e Envelope, size int, from Packer) bool {
	p, cost := c.layer.connected(to), eagerCost(size)
	if size > p.maxEager || cost > p.credit || !c.layer.mayQueue(size) || c.sendable(p, e.Tag) != nil {
		return false
	}
	p.charge(cost, size)
	c.countEager(1)
	b := p.link.Begin(envelopeSize + size)
	putEnvelope(b, c.id, e)
	from.Pack(b[envelopeSize:])
	p.link.End(tags.Eager)
	c.layer.noteSent(p, size)
	if c.layer.trace != nil {
		c.traceEager(to, e.Tag, size)
	}
	return true
}

// ReceiveUnpacked is Receive for data that goes to into, once, if the receive succeeds or is only truncated. An eager
// message is unpacked from where it lies. Any other passes through staging, whose length limits both kinds.
//
// The caller must call Notify before it gives up the lock, which keeps the receive off the path of plain ones.
func (c *Context) ReceiveUnpacked(from btl.PeerID, p Pattern, staging []byte, into Unpacker) *Request {
	r := c.newRequest(from)
	r.buf, r.unpacker = staging, into
	c.start(r, p)
	return r
}

// unpack ends the use of r's unpacker. It gets what fits of data, unless the receive has failed with err.
func (r *Request) unpack(data []byte, err error) {
	if err == nil {
		r.unpacker.Unpack(data[:min(r.size, len(r.buf))])
	}
	r.unpacker = nil
}
