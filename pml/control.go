package pml

import (
	"cmp"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
)

// askToWithdraw asks the receiver to drop an announced message. For a tagged one it sends the envelope too, so that the
// receiver can look the message up by source and tag.
func (r *Request) askToWithdraw() {
	if r.context == nil {
		r.layer.control(r.peer, control{kind: withdraw, from: r.id})
		return
	}
	var envelope [envelopeSize]byte
	putEnvelope(envelope[:], r.context.id, r.Envelope)
	r.layer.control(r.peer, control{kind: withdraw, from: r.id, key: envelope[:]})
}

// handleWithdraw drops an announced message. If that has been matched or fetched it sends nothing, because the sender has
// had its answer.
func (l *Layer) handleWithdraw(from btl.PeerID, c *control) error {
	if len(c.key) != envelopeSize && len(c.key) != 0 || c.from == 0 {
		return malformed("withdrawal", c.key)
	}
	if len(c.key) == 0 {
		l.withdrawActive(origin{from, c.from})
		return nil
	}
	id, e := parseEnvelope(c.key)
	context := l.contexts[id]
	if context == nil {
		return nil
	}
	for m := context.unexpected.find(e.Source, e.Tag); m != nil; m = m.links[byKey].next {
		if m.peer == from && m.remoteID == c.from && !m.fetched() {
			context.removeUnexpected(m)
			l.reject(m)
			break
		}
	}
	return nil
}

// transferWith returns the request that a peer's message refers to, unless it has ended.
func (l *Layer) transferWith(from btl.PeerID, id uint64) *Request {
	if r, ok := l.transfers.Get(id); ok && r.peer == from {
		return r
	}
	return nil
}

func (l *Layer) handleControl(from btl.PeerID, msg []byte) error {
	c, err := parseControl(msg)
	if err != nil {
		return err
	}
	switch c.kind {
	case grantCredit, recallCredit, repayCredit:
		l.handleCredit(l.peer(from), &c)
		return nil
	case signatureOnly:
		return l.handleSignature(c.key, c.to)
	case watch:
		l.handleWatch(from, c.to)
		return nil
	case closed, closedByFinish:
		l.handleClosed(from, &c)
		return nil
	case relaying, cannotRelay:
		l.handleRelayAnswer(from, &c)
		return nil
	case withdraw:
		return l.handleWithdraw(from, &c)
	}
	r := l.transferWith(from, c.to)
	switch {
	case r == nil:
	case c.kind == abort:
		r.abandon(cmp.Or(r.err, errAborted))
	case c.kind == ackToPut:
		return r.arrived(c.offset, c.length)
	case !r.takeAnswer(&c):
		return malformed("answer to a send", msg)
	}
	return nil
}

// takeAnswer acts on what the receiver says to an RTS, and reports whether it could have said that.
func (r *Request) takeAnswer(c *control) bool {
	switch {
	case r.state != announced && !r.inParts, c.length > r.size || c.offset > r.size-c.length:
		return false
	case c.kind == readyForPart:
		r.transmitPart(c)
	case c.kind == ackToSend && r.parts == 0:
		r.countAcknowledged(c.length)
		r.end(nil)
	case r.inParts:
		return false
	case c.kind == readyToReceive && c.offset == 0:
		r.transmit(c, 1)
	case c.kind == withdrawn && r.context == nil:
		r.end(cmp.Or(r.cancelled, errRejected))
	case c.kind == withdrawn:
		r.end(cmp.Or(r.cancelled, r.context.closedBy[r.peer], r.context.Revoked(r.Tag), errRejected))
	case c.kind == declined && r.context == nil:
		r.end(ErrDeclined)
	default:
		return false
	}
	return true
}

// countAcknowledged counts a send of which the receiver has read some bytes by get.
func (r *Request) countAcknowledged(got int) {
	switch p := r.layer.connected(r.peer); {
	case r.inParts:
		p.sent[protocols.Get].Add(0, got)
	case got == 0:
		p.sent[protocols.Pipeline].Add(1, 0)
	default:
		p.sent[protocols.Get].Add(1, got)
	}
}
