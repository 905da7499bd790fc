package pml

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A track feeds a contest with made-up times.
type track struct {
	contest
	now time.Duration
}

// getShare runs bursts of overlapping transfers, and returns the share of the time that went to gets.
func (tr *track) getShare(bursts, burst int, get, pipeline time.Duration) float64 {
	start, inGets := tr.now, time.Duration(0)
	for range bursts {
		var gets []bool
		for range burst {
			gets = append(gets, tr.begin(tr.now))
		}
		for _, isGet := range gets {
			if isGet {
				tr.now += get
				inGets += get
			} else {
				tr.now += pipeline
			}
			tr.end(tr.now, 1<<16)
		}
	}
	return float64(inGets) / float64(tr.now-start)
}

const fast, slow = 5 * time.Microsecond, 15 * time.Microsecond

func TestTheFasterProtocolGetsNearlyAllTheTime(t *testing.T) {
	for _, burst := range []int{1, 7, 64, 200} {
		tr := new(track)
		bursts := 400_000 / burst
		assert.Less(t, tr.getShare(bursts, burst, slow, fast), 0.05, burst)
		assert.Greater(t, tr.getShare(bursts, burst, fast, slow), 0.9, burst)
		assert.Less(t, tr.getShare(bursts, burst, slow, fast), 0.1, burst)
	}
}

func TestAFewTransfersPayForNoTrial(t *testing.T) {
	assert.Zero(t, new(track).getShare(minPatience*runPeriods, 1, slow, fast))
}

func TestATrialEndsThoughTransfersNeverPause(t *testing.T) {
	tr := new(track)
	tr.begin(0) // this one stays under way
	share := tr.getShare(400_000, 1, slow, fast)
	assert.Positive(t, share)
	assert.Less(t, share, 0.05)
}

func TestSizesShareAContestWithinAFactorOfFour(t *testing.T) {
	var c contests
	for size, class := range map[int]int{1: 0, 128 << 10: 0, 128<<10 + 1: 1, 512 << 10: 1, 2 << 20: 2, 8 << 20: 3, 8<<20 + 1: 4, 1 << 40: 4} {
		assert.Same(t, &c[class], c.forSize(size), size)
	}
}

func TestATrialEndsThoughThePeerWithholdsItsKeys(t *testing.T) {
	const size = 1 << 20
	p := &peer{singleCopy: true, contests: new(contests)}
	c := p.contests.forSize(size)
	*c = contest{getLeads: true, inTrial: true, patience: minPatience}
	for i := 0; i < runPeriods && c.inTrial; i++ {
		r := &Request{layer: new(Layer)}
		r.length = size
		assert.False(t, r.choosesGet(p, nil))
		require.True(t, r.timed)
		p.contests.forSize(size).end(clock(), size)
	}
	assert.False(t, c.inTrial)
}

func TestSendsLeaveATrialThatThePeerDoesNotJoin(t *testing.T) {
	c := contest{getLeads: true, inTrial: true}
	for range maxPeriodTransfers {
		assert.True(t, c.withholdsKey())
	}
	assert.False(t, c.withholdsKey())
}
