package pml

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

func TestRevokingSparesARequestThatACompletionReusedElsewhere(t *testing.T) {
	l := loneLayer(t)
	revoked, other, cause := l.Context(1), l.Context(2), errors.New("revoked")
	anything := Pattern{Source: AnySource}
	first, second := revoked.Receive(NoPeer, anything, nil), revoked.Receive(NoPeer, anything, nil)
	var reused *Request
	first.Notify(progress.CompletionFunc(func(error) {
		second.Cancel(cause)
		second.Free()
		reused = other.Receive(NoPeer, anything, nil)
	}))
	revoked.Revoke(0, cause)
	require.Same(t, second, reused)
	assert.False(t, reused.Done())
}

type envelopeLog []loneSignature

func (l *envelopeLog) CheckSignature(e Envelope, detail uint64) {
	*l = append(*l, loneSignature{e, detail})
}
func (l *envelopeLog) CheckMessage(Envelope) {}
func (l *envelopeLog) Sweep()                {}

func TestASignatureThatComesBeforeTheCheckerIsKeptForIt(t *testing.T) {
	l := loneLayer(t)
	c, sent := l.Context(1), []loneSignature{{Envelope{1, 2, 3}, 7}, {Envelope{4, 5, 6}, 8}}
	var seen envelopeLog
	c.SendSignature(0, sent[0].Envelope, sent[0].detail)
	l.process.Engine.CatchUp()
	c.SetChecker(&seen)
	c.SendSignature(0, sent[1].Envelope, sent[1].detail)
	l.process.Engine.CatchUp()
	assert.Equal(t, envelopeLog(sent), seen)
	assert.Empty(t, l.Unmatched(1))
}
