package pml

import (
	"github.com/gorun-hpc/mpi/btl"
)

// SendSignature shows an envelope to the screen of the context on a peer. No receive matches it.
func (c *Context) SendSignature(to btl.PeerID, e Envelope) {
	var envelope [envelopeSize]byte
	putEnvelope(envelope[:], c.id, e)
	c.layer.control(to, control{kind: signatureOnly, key: envelope[:]})
}

func (l *Layer) handleSignature(envelope []byte) error {
	if len(envelope) != envelopeSize {
		return malformed("nudge", envelope)
	}
	id, e := parseEnvelope(envelope)
	if c := l.contextFor(id); c.screen != nil {
		c.screen(e)
	} else {
		c.uncheckedSignature = &Envelope{e.Source, e.Tag, e.Signature}
	}
	return nil
}
