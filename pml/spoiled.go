package pml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// A message whose data cannot be read from its device is still sent, as a spoiled one. That fails the receive which it
// matches, which would otherwise wait for ever or take a later message in its place.

// endFromDevice copies data to room, which is the rest of the eager message being built, and ends that.
func (p *peer) endFromDevice(pool *stage.Pool, room, data []byte) error {
	err := pool.CopyNow(room, data)
	if err == nil {
		p.link.End(tags.Eager)
	} else {
		clear(room)
		p.link.End(tags.Spoiled)
	}
	return err
}

// SendSpoiled is SendSync for a device's data, of which the caller has failed to make a copy. It does not read data, and fails
// with cause.
func (c *Context) SendSpoiled(to btl.PeerID, e Envelope, data []byte, cause error) (*Request, error) {
	p, s := c.layer.connected(to), c.layer.stagingFor(data)
	if s == nil || c.sendable(p, e.Tag) != nil {
		return nil, cause
	}
	r := c.newRequest(p.id)
	r.Envelope, r.sending, r.buf, r.size, r.staging = e, true, data, len(data), s
	r.err, s.err = cause, cause
	r.announce(p, onMatch)
	return r, nil
}

func (l *Layer) handleSpoiled(from btl.PeerID, msg []byte) error {
	if len(msg) < envelopeSize {
		return malformed("message", msg)
	}
	id, e := parseEnvelope(msg)
	c, size := l.contextFor(id), len(msg)-envelopeSize
	c.countEager(-1)
	if r := c.arriving(e); r != nil {
		r.takeSpoiled(from, e, size)
	} else {
		c.keepUnexpected(from, e, size, 0, nil, errAborted)
	}
	return nil
}

func (r *Request) takeSpoiled(from btl.PeerID, e Envelope, size int) {
	r.match(from, e, size)
	r.layer.credit(from, size)
	r.finish(errAborted)
}
