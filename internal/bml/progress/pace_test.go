package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A rank that its launcher has bound counts one core, fewer than the host's ranks, and yet has that core to itself.
func TestOnlyYieldsShowThatACoreIsShared(t *testing.T) {
	e := New(Policy{Spin: time.Millisecond, Crowded: true})
	assert.Equal(t, pollsPerCheck, e.stride(e.policy.Spin))
	for range handovers {
		e.yielded(handover)
	}
	assert.Equal(t, 1, e.stride(e.policy.Spin))
	for range sharedYields {
		e.yielded(handover / 4)
	}
	assert.Equal(t, pollsPerCheck, e.stride(e.policy.Spin))
}

func TestMovesThatDoNotHelpGrowRare(t *testing.T) {
	var p pacing
	moves := 0
	for at := time.Duration(0); at < time.Second; at += 10 * time.Microsecond {
		if p.mayMove(at) {
			moves++
		}
	}
	assert.Equal(t, 18, moves)
	assert.True(t, p.mayMove(time.Minute))
	assert.Equal(t, minMovePause, p.movePause, "a calm starts the count anew")
}

func TestCrowdedRanksForgiveOneSlowYield(t *testing.T) {
	e := New(Policy{Crowded: true})
	for range 3 {
		e.yielded(2 * slowYield)
		for range forgivingYields {
			e.yielded(handover)
		}
	}
	assert.Zero(t, e.yieldAfter)
	e.yielded(2 * slowYield)
	e.yielded(handover)
	e.yielded(2 * slowYield)
	assert.Equal(t, yieldPause, e.yieldAfter)
}

func TestLimitsGrowWithTheRanksOnASharedCore(t *testing.T) {
	e := New(Policy{Crowded: true, Seating: func() (int, int) { return 0, 12 }})
	assert.Equal(t, slowYield, e.stretch(slowYield))
	for range handovers {
		e.yielded(handover)
	}
	e.yielded(12 * slowYield)
	e.yielded(12 * slowYield)
	assert.Zero(t, e.yieldAfter)
	e.yielded(13 * slowYield)
	e.yielded(13 * slowYield)
	assert.Equal(t, yieldPause, e.yieldAfter)
}
