package progress

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
)

// waitUnder cancels a loop of waits during its first poll, and returns how many polls it made, up to limit.
func waitUnder(t *testing.T, limit int, each func(*Engine, *Signal)) (polls int) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var s Signal
	e := New(Policy{Spin: 1 << 40})
	e.src = scripted{poll: func() int {
		cancel()
		polls++
		if polls < limit {
			each(e, &s)
		}
		return 1
	}}
	e.Lock()
	defer e.Unlock()
	var err error
	for err == nil {
		err = e.Wait(ctx, &s, Label("nothing"))
	}
	assert.ErrorIs(t, err, context.Canceled)
	return polls
}

func TestAWaitEndsWithItsContextWhileOthersWantTheLock(t *testing.T) {
	assert.Equal(t, 1, waitUnder(t, 1000, func(e *Engine, _ *Signal) { e.woke = true }))
}

func TestALoopOfWaitsEndsWithItsContextWhileTheSignalNeverRests(t *testing.T) {
	assert.Equal(t, 1, waitUnder(t, 1000, func(_ *Engine, s *Signal) { s.Broadcast() }))
}
