//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// A fixedWitness always says the same.
type fixedWitness struct {
	says  optional.Testimony
	err   error
	asked int
}

func (w *fixedWitness) Ask(btl.PeerID, time.Time) (optional.Testimony, error) {
	w.asked++
	return w.says, w.err
}

// watched returns a connected pair whose first module has a witness, and rounds only when the test says.
func watched(t *testing.T, w *fixedWitness) *pair {
	p := newPair(t)
	p.say(p.a, p.b, "hello")
	p.say(p.b, p.a, "hello")
	p.a.UseWitness(w) // only now, since real rounds pass on a slow machine
	p.a.stopWatching()
	p.a.roundTimer = time.AfterFunc(time.Hour, func() {})
	return p
}

// roundsUntilLost counts the rounds, up to a limit, for which the first module bears with a peer that is not polled.
func (p *pair) roundsUntilLost(limit int) (rounds int) {
	for ; rounds < limit && p.a.lost[1] == nil; rounds++ {
		p.a.round()
		p.a.Poll()
	}
	return rounds
}

func TestAPeerThatAnswersIsNotAskedAfter(t *testing.T) {
	w := &fixedWitness{err: errors.New("no route")}
	p := watched(t, w)
	c := p.a.conns[1]
	for range 10 {
		p.a.round()
		p.until(func() bool { return !c.awaited || c.received != c.mark })
	}
	assert.Zero(t, w.asked)
}

func TestAStoppedPeerIsAwaited(t *testing.T) {
	p := watched(t, new(fixedWitness))
	require.Equal(t, 10_000, p.roundsUntilLost(10_000))
	p.say(p.b, p.a, "back")
}

func TestADeadPeerIsGivenUpAtOnce(t *testing.T) {
	w := &fixedWitness{err: errors.New("connection refused")}
	p := watched(t, w)
	assert.LessOrEqual(t, p.roundsUntilLost(100), 3)
	assert.ErrorIs(t, p.a.lost[1], w.err)
}

func TestARunningPeerIsGivenUpAfterTheLinkTimeout(t *testing.T) {
	t.Setenv("GORUN_LINK_TIMEOUT", "60s")
	p := watched(t, &fixedWitness{says: optional.Runs})
	assert.InDelta(t, 70, p.roundsUntilLost(100), 2)
	assert.ErrorContains(t, p.a.lost[1], "has not answered for 1m0s")
}

func TestAPeerThatTCPDoesNotReachIsAwaitedOnlyOnACard(t *testing.T) {
	p := watched(t, &fixedWitness{says: optional.OutOfReach})
	p.a.conns[1].route = &route{abilities: abilities{put: true}}
	assert.Equal(t, 100, p.roundsUntilLost(100))

	p.a.conns[1].route = new(route)
	assert.InDelta(t, 35, p.roundsUntilLost(100), 2)
	assert.ErrorContains(t, p.a.lost[1], "TCP does not reach it")
}

func TestACardRetriesForTheLinkTimeout(t *testing.T) {
	for _, timeout := range []time.Duration{10 * time.Second, 30 * time.Second, time.Hour} {
		retries := rcRetries * (&watch{linkTimeout: timeout}).retryPause()
		assert.GreaterOrEqual(t, retries, timeout)
		assert.Less(t, retries, 2*timeout)
	}
}

// A ping or its answer waits behind the puts before it, of which the target sees nothing.
func TestACardDecidesWhileTransfersMayHoldUpAPing(t *testing.T) {
	t.Setenv("GORUN_UCX_SOFTWARE_RMA", "1")
	p := watched(t, &fixedWitness{says: optional.Runs})
	reverse := &pair{t, p.b, p.a}
	_, remote := reverse.expose(make([]byte, 8))
	require.NoError(t, reverse.store(remote, "bulk"))
	p.a.conns[1].route = &route{abilities: abilities{put: true}}
	assert.Equal(t, 100, p.roundsUntilLost(100))

	p.a.conns[1].route = new(route)
	assert.Less(t, p.roundsUntilLost(100), 100, "without a card, nothing else would notice a cut")
}
