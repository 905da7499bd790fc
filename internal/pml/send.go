package pml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/race"
	"github.com/gorun-hpc/mpi/internal/tags"
)

// Send starts a message. One that is small, and within the receiver's credit, is
// copied out at once and has no request. Any other lends data until its request is done.
// The caller has the node push.
func (c *Context) Send(to btl.PeerID, e Envelope, data []byte) (*Request, error) {
	p, cost := c.layer.connected(to), eagerCost(len(data))
	if len(data) <= p.maxEager && cost > p.credit {
		c.layer.node.Poll() // a sender that never waits would never see its credit come back
	}
	if len(data) > p.maxEager || cost > p.credit {
		return c.SendSync(to, e, data)
	}
	if err := c.sendable(p, e.Tag); err != nil {
		return nil, err
	}
	p.credit -= cost
	p.sent[eager].Add(1, len(data))
	b := p.link.Begin(envelopeSize + len(data))
	putEnvelope(b, c.id, e)
	copy(b[envelopeSize:], data)
	p.link.End(tags.Eager)
	if c.layer.trace != nil {
		c.traceEager(to, e.Tag, len(data))
	}
	return nil, nil
}

// SendSync is Send with a request that is done only once a receive has matched it.
func (c *Context) SendSync(to btl.PeerID, e Envelope, data []byte) (*Request, error) {
	p := c.layer.connected(to)
	if err := c.sendable(p, e.Tag); err != nil {
		return nil, err
	}
	r := c.newRequest(to)
	r.Envelope, r.sending, r.buf, r.size = e, true, data, len(data)
	r.announce(p)
	return r, nil
}

func (c *Context) sendable(p *peer, tag uint64) error {
	race.Sync()
	if err := p.link.Err(); err != nil {
		return err
	}
	return c.Refusal(tag)
}
