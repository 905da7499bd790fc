package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	limit     = time.Millisecond
	quickTurn = 3 * time.Microsecond
	lostSlice = 4 * time.Millisecond
)

// A kernel counts involuntary context switches, and how often it was asked for them.
type kernel struct{ switches, asked int64 }

func (k *kernel) count() int64 {
	k.asked++
	return k.switches
}

// handOver is a yield in which another thread runs.
func (k *kernel) handOver(p *pacer, took time.Duration) {
	k.switches++
	p.yielded(0, took, k.count)
}

func TestARankWithItsOwnCPUSpinsThenProbesThenSleeps(t *testing.T) {
	p := pacer{ranksPerCPU: 1}
	assert.Equal(t, spin, p.next(0, lull{}, limit))
	assert.Equal(t, yield, p.next(probeEvery, lull{}, limit))
	assert.Equal(t, spin, p.next(probeEvery, lull{resumed: probeEvery}, limit))
	assert.Equal(t, sleep, p.next(limit, lull{}, limit))
	assert.Equal(t, sleep, p.next(0, lull{}, 0))
}

// System calls are slow on some machines, and a hypervisor may stop a guest at any time.
func TestTheLengthOfAYieldAloneProvesNothing(t *testing.T) {
	for _, took := range []time.Duration{0, quickTurn, probeEvery, lostSlice} {
		p, k := pacer{ranksPerCPU: 1}, kernel{}
		for range 100 {
			p.yielded(0, took, k.count)
		}
		assert.Equal(t, pacer{ranksPerCPU: 1}, p, "yields of %v", took)
	}
}

func TestAPollerYieldsForAsLongAsTheKernelSaysThatItsCPUIsShared(t *testing.T) {
	p, k := pacer{ranksPerCPU: 1}, kernel{}
	k.handOver(&p, 0)
	for range 10 * window {
		assert.Equal(t, yield, p.next(0, lull{}, limit))
		k.handOver(&p, 0)
	}
	assert.EqualValues(t, 11, k.asked)
	for range window {
		p.yielded(0, quickTurn, k.count)
	}
	assert.Equal(t, spin, p.next(0, lull{}, limit))
}

func TestAFewPreemptionsDoNotKeepAPollerYielding(t *testing.T) {
	for switches, want := range map[int64]action{1: spin, window/4 - 1: spin, window / 4: yield} {
		p, k := pacer{ranksPerCPU: 1}, kernel{}
		k.handOver(&p, 0)
		k.switches += switches
		for range window {
			p.yielded(0, quickTurn, k.count)
		}
		assert.Equal(t, want, p.next(0, lull{}, limit), "%d switches", switches)
	}
}

func TestRanksThatTakeTurnsYieldAtOnceAndSleepLater(t *testing.T) {
	p, k := pacer{ranksPerCPU: 64}, kernel{}
	for range 100 {
		assert.Equal(t, yield, p.next(0, lull{}, limit))
		k.handOver(&p, 64*200*time.Microsecond) // longer than a time slice, but only because they are many
	}
	assert.Zero(t, k.asked)
	assert.Equal(t, yield, p.next(63*limit, lull{}, limit))
	assert.Equal(t, sleep, p.next(64*limit, lull{}, limit))
}

func TestHundredsOfRanksOnACPUSleepAtOnce(t *testing.T) {
	p := pacer{ranksPerCPU: maxYielders + 1}
	assert.Equal(t, sleep, p.next(0, lull{}, limit))
}

func TestAPollerBesideAComputationSleepsInsteadOfYielding(t *testing.T) {
	for ranksPerCPU, atFirst := range map[int]action{1: spin, 4: sleep} {
		p, k := pacer{ranksPerCPU: ranksPerCPU}, kernel{}
		k.handOver(&p, lostSlice)
		k.handOver(&p, lostSlice)
		assert.Equal(t, atFirst, p.next(0, lull{}, limit))
		assert.Equal(t, sleep, p.next(probeEvery, lull{}, limit))
	}
}

func TestThePauseInYieldingGrowsWithTheComputation(t *testing.T) {
	const ms = time.Millisecond
	p, k := pacer{ranksPerCPU: 2}, kernel{}
	var clock time.Duration
	// pauseAfterALostSlice also advances the clock to the next yield.
	pauseAfterALostSlice := func() (pause time.Duration) {
		p.yielded(clock, clock+lostSlice, k.count)
		for clock += lostSlice; p.next(clock, lull{clock, clock}, limit) == sleep; clock += ms {
			pause += ms
		}
		return pause
	}
	for range 2 {
		for _, want := range []time.Duration{0, 8 * ms, 20 * ms, maxPause, maxPause} {
			assert.Equal(t, want, pauseAfterALostSlice())
		}
		for range window {
			p.yielded(clock, clock, k.count)
		}
	}
}

func TestARareLostSliceSendsNobodyToSleep(t *testing.T) {
	p, k := pacer{ranksPerCPU: 4}, kernel{}
	for range 10 {
		k.handOver(&p, lostSlice)
		for range window {
			assert.Equal(t, yield, p.next(0, lull{}, limit))
			k.handOver(&p, quickTurn)
		}
	}
}
