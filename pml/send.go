package pml

import (
	"cmp"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Send starts a message. A small one, for which there is credit, is copied out at once and has no request. For any
// other, data must stay unchanged until the request is done. The caller must then have the engine push.
func (c *Context) Send(to btl.PeerID, e Envelope, data []byte) (*Request, error) {
	if c.TrySend(to, e, data) {
		return nil, nil
	}
	p, cost := c.layer.connected(to), eagerCost(len(data))
	if len(data) <= p.maxEager && cost > p.credit {
		c.layer.process.Engine.Poll() // a sender that never waits would never see its credit come back
	}
	if err := c.sendable(p, e.Tag); err != nil {
		return nil, err
	}
	if len(data) > p.maxEager || cost > p.credit || !c.layer.mayQueue(len(data)) {
		how := onLoan
		if len(data) > min(p.maxEager, maxOffer) {
			how = onMatch
		} else if cost <= p.credit {
			how, p.credit = prepaid, p.credit-cost
		}
		return c.announce(p, e, data, how), nil
	}
	p.charge(cost, len(data))
	c.countEager(1)
	b := p.link.Begin(envelopeSize + len(data))
	putEnvelope(b, c.id, e)
	var err error
	if pool, _ := c.layer.process.Staging.For(data); pool == nil {
		p.link.Fill(b[envelopeSize:], data)
		p.link.End(tags.Eager)
	} else {
		err = p.endFromDevice(pool, b[envelopeSize:], data)
	}
	c.layer.noteSent(p, len(data))
	if c.layer.trace != nil {
		c.traceEager(to, e.Tag, len(data))
	}
	return nil, err
}

// TrySend is the fast path of Send. It sends an eager message only if the transport has room now and no device is
// registered, and reports whether it did.
func (c *Context) TrySend(to btl.PeerID, e Envelope, data []byte) bool {
	l := c.layer
	p, cost := l.knownPeer(to), eagerCost(len(data))
	if p == nil || p.link == nil || len(data) > p.maxEager || cost > p.credit || c.revoked != nil || c.closedBy != nil || l.trace != nil || device.Any() {
		return false
	}
	ep := p.link.Direct()
	if ep == nil {
		return false
	}
	raw.RaceSync()
	b := ep.Reserve(envelopeSize + len(data))
	if b == nil {
		return false
	}
	p.charge(cost, len(data))
	c.countEager(1)
	putEnvelope(b, c.id, e)
	if raw.IsWords(len(data)) {
		raw.CopyWords(b[envelopeSize:], data)
	} else {
		p.link.Fill(b[envelopeSize:], data)
	}
	ep.Commit(tags.Eager)
	return true
}

// SendSync is Send with a request that is done only once a receive has matched it.
func (c *Context) SendSync(to btl.PeerID, e Envelope, data []byte) (*Request, error) {
	p := c.layer.connected(to)
	if err := c.sendable(p, e.Tag); err != nil {
		return nil, err
	}
	return c.announce(p, e, data, onMatch), nil
}

func (c *Context) announce(p *peer, e Envelope, data []byte, how terms) *Request {
	r := c.newRequest(p.id)
	r.Envelope, r.sending, r.buf, r.size = e, true, data, len(data)
	r.staging = c.layer.stagingFor(data)
	r.announce(p, how)
	return r
}

func (c *Context) sendable(p *peer, tag uint64) error {
	raw.RaceSync()
	if err := p.link.Err(); err != nil {
		return err
	}
	return cmp.Or(c.Revoked(tag), c.closedBy[p.id])
}
