package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A scripted is a Source that does what its functions say.
type scripted struct {
	poll func() int
	arm  func() bool
}

func (s scripted) Poll() int                { return s.poll() }
func (s scripted) Arm() bool                { return s.arm() }
func (scripted) PollIdle(time.Duration) int { return 0 }
func (scripted) Push()                      {}
func (scripted) Disarm()                    {}

type closer chan struct{}

func (c closer) Release() { close(c) }

func expect(t *testing.T, what string, c <-chan struct{}) {
	t.Helper()
	select {
	case <-c:
	case <-time.After(10 * time.Second):
		t.Fatal("waited in vain for", what)
	}
}

func TestHeldWorkLeavesWhileTrafficNeverPauses(t *testing.T) {
	e, polled, released := New(Policy{}), make(chan struct{}, 1), make(closer)
	e.Start(scripted{poll: func() int {
		select {
		case polled <- struct{}{}:
		default:
		}
		return 1
	}, arm: func() bool { return false }}, 1)
	defer e.Stop()
	expect(t, "the first poll", polled)
	e.Lock()
	e.Hold(released)
	e.Unlock()
	expect(t, "the batch", released)
}

func TestACompletionDuringArmDoesNotPoll(t *testing.T) {
	e, armed, polls := New(Policy{}), make(chan struct{}), 0
	e.Start(scripted{poll: func() int { polls++; return 0 }, arm: func() bool {
		before := polls
		e.Poll()
		assert.Equal(t, before, polls)
		close(armed)
		return true
	}}, 1)
	defer e.Stop()
	expect(t, "Arm", armed)
}

// With every P busy, each sleep costs the background goroutine a time slice.
func TestTheBackgroundSleepsOnlyOnceNothingIsLeft(t *testing.T) {
	e, armed, left := New(Policy{}), make(chan struct{}), 5
	e.Start(scripted{poll: func() int {
		left = max(left-1, 0)
		return left
	}, arm: func() bool {
		assert.Zero(t, left)
		close(armed)
		return true
	}}, 1)
	defer e.Stop()
	expect(t, "Arm", armed)
}

// An idleCounter is a scripted that counts the polls of its idle transports.
type idleCounter struct {
	scripted
	idlePolls *int
}

func (c idleCounter) PollIdle(time.Duration) int {
	*c.idlePolls++
	return 0
}

// A poll that copies a large message takes long, so their number is no measure of how long a network has waited.
func TestIdleTransportsArePolledBetweenBusyPolls(t *testing.T) {
	var s Signal
	e, left, idlePolls := New(Policy{Spin: time.Hour}), 5, 0
	e.src = idleCounter{scripted{poll: func() int {
		if left--; left <= 0 {
			s.Broadcast()
		}
		return 1
	}}, &idlePolls}
	e.Lock()
	defer e.Unlock()
	require.NoError(t, e.Wait(t.Context(), &s, Label("")))
	assert.Equal(t, 4, idlePolls, "after each poll but the one that ends the wait")
	e.missedTick.Store(true)
	require.NoError(t, e.Wait(t.Context(), &s, Label("")))
	assert.Equal(t, 5, idlePolls, "and after that one too if a tick has passed")
}
