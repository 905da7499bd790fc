//go:build ucx && cgo && linux

package ucx

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

func withoutFlushTimeout(t *testing.T) {
	limit := flushTimeout
	t.Cleanup(func() { flushTimeout = limit })
	flushTimeout = time.Hour
}

func TestTheLastMessagesAndTheGoodbyeArrive(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		withoutFlushTimeout(t)
		for _, connected := range []bool{true, false} {
			p := newPair(t)
			if connected {
				p.say(p.a, p.b, "first")
				p.say(p.b, p.a, "first")
				p.b.got = nil
			}
			for range maxInFlight - 1 { // the hello is one more
				p.conn(p.a, p.b).say(strings.Repeat("x", maxMessage))
			}
			p.close(p.a, p.b)
			p.until(func() bool { return p.b.lost[0] != nil })
			assert.Len(t, p.b.got, maxInFlight-1)
			assert.ErrorIs(t, p.b.lost[0], errHungUp)
		}
	})
}

// Each may be gone before it could acknowledge the others' goodbyes.
func TestModulesThatCloseTogetherWaitForNoTimeout(t *testing.T) {
	withoutFlushTimeout(t)
	closeTogether(t)
}

func closeTogether(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		all := []*process{newProcess(t, 0), newProcess(t, 1), newProcess(t, 2)}
		for i, a := range all {
			p := &pair{t, a, all[(i+1)%len(all)]}
			p.say(p.a, p.b, "ping")
			p.say(p.b, p.a, "pong")
		}
		closed := make(chan error)
		for _, n := range all {
			go func() { closed <- n.Close() }()
		}
		for range all {
			select {
			case err := <-closed:
				assert.NoError(t, err)
			case <-time.After(time.Minute):
				panic("Close waits")
			}
		}
	})
}

func TestCloseDoesNotWaitLongForAStoppedPeer(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		p.conn(p.a, p.b).say("unheard")
		start := time.Now()
		require.NoError(t, p.a.Close())
		assert.Less(t, time.Since(start), testenv.Patience(5*flushTimeout))
	})
}

func TestCloseOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	t.Run("last messages", TestTheLastMessagesAndTheGoodbyeArrive)
	// A queue pair that closes takes its unsent goodbye along, so here the timeout may have to end the other's wait.
	t.Run("together", closeTogether)
	t.Run("stopped peer", TestCloseDoesNotWaitLongForAStoppedPeer)
	t.Run("operations", TestOperationsEndWithEitherModule)
}

func TestTheTimeThatAProcessStandsStillIsNoWait(t *testing.T) {
	const limit = 2 * maxStep
	polls := 0
	newProcess(t, 0).progressUntil(limit, func() bool {
		if polls++; polls == 1 {
			time.Sleep(limit) // as if stopped
		}
		return polls == 3
	})
	assert.Equal(t, 3, polls)
}
