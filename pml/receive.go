package pml

import (
	"cmp"
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Receive posts a receive into buf. from is the process that has the pattern's source, or NoPeer.
func (c *Context) Receive(from btl.PeerID, p Pattern, buf []byte) *Request {
	r := c.newRequest(from)
	r.buf = buf
	if device.Any() {
		r.staging = c.layer.stagingFor(buf)
	}
	if c.arrivalOrder.first != nil || c.revoked != nil || c.memberLost != nil || c.closedBy != nil || !c.sweepDue || c.layer.process.AnyLost() {
		c.start(r, p)
		return r
	}
	r.Source, r.Tag, r.ignore, r.want, r.state = p.Source, p.Tag, p.Ignore, p.Type, posted
	c.post(r)
	return r
}

// ReceiveInto is Receive for a message of unknown size: allocate provides the buffer when one matches.
func (c *Context) ReceiveInto(from btl.PeerID, p Pattern, allocate func(size int) []byte) *Request {
	r := c.newRequest(from)
	r.allocate = allocate
	c.start(r, p)
	return r
}

func (c *Context) start(r *Request, p Pattern) {
	r.Envelope, r.ignore, r.want = Envelope{Source: p.Source, Tag: p.Tag}, p.Ignore, p.Type
	if m := c.findUnexpected(p); m != nil {
		c.removeUnexpected(m)
		switch {
		case m.remoteID == 0:
			c.layer.hold(c.layer.peer(m.peer), -eagerCost(m.size))
			if m.err == nil {
				r.takeEager(m.peer, m.Envelope, m.held.Bytes)
			} else {
				r.takeSpoiled(m.peer, m.Envelope, m.size)
			}
		case m.fetched():
			m.offer.handTo(r)
		default:
			r.takeAnnounced(m.peer, m.Envelope, m.size, m.remoteID, m.held.Bytes)
		}
		m.Free()
	} else if err := cmp.Or(c.receiveError(r.peer, p), c.closedBy[r.peer]); err != nil {
		r.finish(err)
	} else {
		r.state = posted
		c.post(r)
		c.ScheduleSweep()
	}
}

// receiveError returns the failure that keeps any further message from matching a pattern, or nil.
func (c *Context) receiveError(from btl.PeerID, p Pattern) error {
	if err := c.Revoked(p.Tag); err != nil {
		return err
	}
	if p.Source == AnySource && c.memberLost != nil {
		return c.memberLost
	}
	return c.layer.process.Lost(from)
}

// Peek describes the message that a receive would take now, if there is one.
func (c *Context) Peek(from btl.PeerID, p Pattern) (Status, bool, error) {
	if m := c.findUnexpected(p); m != nil {
		if err := checkType(p.Type, m.Envelope, m.size); err != nil {
			return Status{m.Source, m.Tag, m.size, 0}, true, err
		}
		return Status{m.Source, m.Tag, m.size, m.size}, true, nil
	}
	return Status{}, false, c.receiveError(from, p)
}

// Probe waits until Peek finds a message.
func (c *Context) Probe(ctx context.Context, from btl.PeerID, p Pattern) (Status, error) {
	what := &Request{Envelope: Envelope{Tag: p.Tag}, ignore: p.Ignore, layer: c.layer, context: c, peer: from}
	for {
		if status, found, err := c.Peek(from, p); found || err != nil {
			return status, err
		}
		if err := c.closedBy[from]; err != nil {
			return Status{}, err
		}
		c.Watch(from)
		if err := c.layer.process.Engine.Wait(ctx, &c.arrived, what); err != nil {
			return Status{}, err
		}
	}
}

// match ties a receive to its message. A message of the wrong type is consumed, but none of it is stored.
func (r *Request) match(from btl.PeerID, e Envelope, size int) {
	r.peer, r.Envelope, r.ignore, r.size = from, e, 0, size
	r.err = checkType(r.want, e, size)
	if r.err != nil {
		r.buf = nil
	} else if r.allocate != nil {
		r.buf = r.allocate(size)
		r.staging = r.layer.stagingFor(r.buf)
	}
}

func (r *Request) takeEager(from btl.PeerID, e Envelope, data []byte) {
	r.match(from, e, len(data))
	var err error
	switch {
	case r.unpacker != nil:
		r.unpack(data, r.err)
	case r.staging != nil:
		err = r.staging.pool.CopyNow(r.buf, data[:min(len(data), len(r.buf))])
	default:
		copy(r.buf, data)
	}
	r.layer.credit(from, len(data))
	r.finish(err)
}

func (l *Layer) handleEager(from btl.PeerID, msg []byte) error {
	if len(msg) < envelopeSize {
		return malformed("message", msg)
	}
	id, e := parseEnvelope(msg)
	c, data := l.contextFor(id), msg[envelopeSize:]
	c.countEager(-1)
	if c.checker != nil {
		c.checker.CheckMessage(e)
	}
	r := c.posted.first
	if c.oldestMatches(e) {
		c.posted.pop()
	} else {
		r = c.search(e)
		if r == nil {
			c.keepUnexpected(from, e, len(data), 0, data, nil)
			return nil
		}
	}
	if len(data) > len(r.buf) || r.want != datatype.Scalars(e.Signature) && r.want != 0 || r.allocate != nil || r.notify != nil || r.staging != nil {
		r.takeEager(from, e, data)
		return nil
	}
	// The rest does what takeEager would for a plain receive, written out to save its calls.
	r.peer, r.Envelope, r.ignore, r.size, r.state = from, e, 0, len(data), delivered
	if raw.IsWords(len(data)) {
		raw.CopyWords(r.buf, data)
	} else {
		copy(r.buf, data)
	}
	r.signal.Broadcast()
	l.Completed.Broadcast()
	if p := l.knownPeer(from); p == nil {
		l.credit(from, len(data))
	} else if p.accrueCredit(len(data)) {
		l.returnCredit(p)
	}
	return nil
}

func (l *Layer) handleReadyToSend(from btl.PeerID, msg []byte) error {
	var rts ready
	switch {
	case !rts.parse(msg):
		return malformed("ready-to-send", msg)
	case l.process.Lost(from) != nil:
		return nil
	case rts.opcode == activeOpcode:
		return l.handleActive(from, &rts)
	}
	id, e := parseEnvelope(rts.header)
	c, size, remoteID, how, key := l.contextFor(id), rts.size, rts.id, terms(rts.detail), rts.key
	r := c.arriving(e)
	if r == nil {
		if m := c.keepUnexpected(from, e, size, remoteID, key, nil); m != nil && how != onMatch {
			l.takeOffer(m, how)
			return nil
		}
	}
	if how == prepaid {
		l.credit(from, size)
	} else if how == onLoan && r != nil {
		l.lendAhead(l.peer(from), eagerCost(size))
	}
	if r != nil {
		r.takeAnnounced(from, e, size, remoteID, key)
	}
	return nil
}

// keepUnexpected keeps a message that no receive has matched, and returns it unless it is refused. held is its data or, for
// a rendezvous, the sender's key. failure is not nil for a spoiled one.
func (c *Context) keepUnexpected(from btl.PeerID, e Envelope, size int, remoteID uint64, held []byte, failure error) *Request {
	if l := c.layer; remoteID == 0 {
		l.hold(l.peer(from), eagerCost(size))
	}
	m := c.newRequest(from)
	m.Envelope, m.size, m.remoteID, m.offer, m.err = e, size, remoteID, nil, failure
	if c.Revoked(e.Tag) != nil {
		c.layer.reject(m)
		return nil
	}
	m.held = pool.Clone(held)
	c.addUnexpected(m)
	c.arrived.Broadcast()
	return m
}

// mayCountAsSent reports whether the send of an unexpected message can have succeeded.
func mayCountAsSent(m *Request) bool {
	if m.remoteID == 0 {
		return m.err == nil
	}
	return m.fetched() && !errors.Is(m.offer.err, errAborted)
}

// reject discards an unexpected message, and returns its sender's credit or ends its sender's wait.
func (l *Layer) reject(m *Request) {
	switch c := m.context; {
	case c.closed:
		c.reportClosed(m.peer)
		if c.forApplication() && mayCountAsSent(m) {
			l.Auditor.Unreceived(c.id, m.peer, m.Envelope, m.size)
		}
	case m.remoteID != 0 && c.failure != nil && m.Tag >= c.failedFrom:
		// The sender may not have heard yet, and would fail without knowing why.
		c.RevokeAt(m.peer, c.failedFrom, c.failure)
	}
	switch {
	case m.remoteID == 0:
		l.hold(l.peer(m.peer), -eagerCost(m.size))
		l.credit(m.peer, m.size)
	case m.fetched():
		m.offer.handTo(nil)
	default:
		l.control(m.peer, control{kind: withdrawn, to: m.remoteID})
	}
	m.Free()
}
