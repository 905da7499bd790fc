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
		e.learnFromYield(handover)
	}
	assert.Equal(t, 1, e.stride(e.policy.Spin))
	for range sharedYields {
		e.learnFromYield(handover / 4)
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
		e.learnFromYield(2 * slowYield)
		for range slowYieldWindow {
			e.learnFromYield(handover)
		}
	}
	assert.Zero(t, e.yieldAfter)
	e.learnFromYield(2 * slowYield)
	e.learnFromYield(handover)
	e.learnFromYield(2 * slowYield)
	assert.Equal(t, yieldPause, e.yieldAfter)
}

func TestLimitsGrowWithTheRanksOnASharedCore(t *testing.T) {
	e := New(Policy{Crowded: true, Placement: func() (int, int) { return 0, 12 }})
	assert.Equal(t, slowYield, e.scaleByRanks(slowYield))
	for range handovers {
		e.learnFromYield(handover)
	}
	e.learnFromYield(12 * slowYield)
	e.learnFromYield(12 * slowYield)
	assert.Zero(t, e.yieldAfter)
	e.learnFromYield(13 * slowYield)
	e.learnFromYield(13 * slowYield)
	assert.Equal(t, yieldPause, e.yieldAfter)
}
