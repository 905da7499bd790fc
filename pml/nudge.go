package pml

import (
	"github.com/gorun-hpc/mpi/btl"
)

// Nudge shows an envelope to the screen of the context on a peer. No receive matches it.
func (c *Context) Nudge(to btl.PeerID, e Envelope) {
	var envelope [envelopeSize]byte
	putEnvelope(envelope[:], c.id, e)
	c.layer.control(to, control{kind: nudge, key: envelope[:]})
}

func (l *Layer) handleNudge(envelope []byte) error {
	if len(envelope) != envelopeSize {
		return malformed("nudge", envelope)
	}
	id, e := parseEnvelope(envelope)
	if c := l.addressed(id); c.screen != nil {
		c.screen(e)
	} else {
		c.nudged = &Envelope{e.Source, e.Tag, e.Note}
	}
	return nil
}
