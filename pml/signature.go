package pml

import "github.com/gorun-hpc/mpi/btl"

// A SignatureChecker sees the envelope of each message as it arrives, before the message is matched.
// Collectives use one to find ranks that disagree, since those may never post a receive for each other's messages.
//
// Its methods must not wait. They may revoke the context.
type SignatureChecker interface {
	// CheckMessage is called for a message, and CheckSignature for what SendSignature has sent.
	CheckMessage(e Envelope)
	CheckSignature(e Envelope, detail uint64)
	// Sweep is called within watchAfter of ScheduleSweep, so that a checker that still waits can send its signature.
	Sweep()
}

// SetChecker installs the context's checker, and shows it what has arrived so far.
func (c *Context) SetChecker(checker SignatureChecker) {
	c.checker = checker
	// The envelopes are copied first, because a checker that revokes frees the unexpected messages.
	var arrived []Envelope
	for _, m := range c.arrivalOrder.appendTo(nil, byAge) {
		arrived = append(arrived, m.Envelope)
	}
	for _, e := range arrived {
		checker.CheckMessage(e)
	}
	if s := c.uncheckedSignature; s != nil {
		checker.CheckSignature(s.Envelope, s.detail)
	}
}

// A loneSignature is what SendSignature sends.
type loneSignature struct {
	Envelope
	detail uint64
}

// SendSignature shows an envelope, and one word more, to the checker of the context on a peer. No receive matches it.
func (c *Context) SendSignature(to btl.PeerID, e Envelope, detail uint64) {
	var envelope [envelopeSize]byte
	putEnvelope(envelope[:], c.id, e)
	c.layer.control(to, control{kind: signatureOnly, to: detail, key: envelope[:]})
}

func (l *Layer) handleSignature(envelope []byte, detail uint64) error {
	if len(envelope) != envelopeSize {
		return malformed("signature", envelope)
	}
	id, e := parseEnvelope(envelope)
	if c := l.contextFor(id); c.checker != nil {
		c.checker.CheckSignature(e, detail)
	} else {
		c.uncheckedSignature = &loneSignature{e, detail}
	}
	return nil
}
