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
	p.yielded(took, k.count)
}

func TestARankWithItsOwnCPUSpinsThenProbesThenSleeps(t *testing.T) {
	p := pacer{ranksPerCPU: 1}
	assert.Equal(t, spin, p.next(0, 0, limit))
	assert.Equal(t, yield, p.next(probeEvery, probeEvery, limit))
	assert.Equal(t, spin, p.next(probeEvery, 0, limit))
	assert.Equal(t, sleep, p.next(limit, 0, limit))
	assert.Equal(t, sleep, p.next(0, 0, 0))
}

// System calls are slow on some machines, and a hypervisor may stop a guest at any time.
func TestTheLengthOfAYieldAloneProvesNothing(t *testing.T) {
	for _, took := range []time.Duration{0, quickTurn, probeEvery, lostSlice} {
		p, k := pacer{ranksPerCPU: 1}, kernel{}
		for range 100 {
			p.yielded(took, k.count)
		}
		assert.Equal(t, pacer{ranksPerCPU: 1}, p, "yields of %v", took)
	}
}

func TestAPollerYieldsForAsLongAsTheKernelSaysThatItsCPUIsShared(t *testing.T) {
	p, k := pacer{ranksPerCPU: 1}, kernel{}
	k.handOver(&p, 0)
	for range 10 * yieldsPerCount {
		assert.Equal(t, yield, p.next(0, 0, limit))
		k.handOver(&p, 0)
	}
	assert.EqualValues(t, 11, k.asked)
	for range yieldsPerCount {
		p.yielded(quickTurn, k.count)
	}
	assert.Equal(t, spin, p.next(0, 0, limit))
}

func TestRanksThatTakeTurnsYieldAtOnceAndSleepLater(t *testing.T) {
	p, k := pacer{ranksPerCPU: 64}, kernel{}
	for range 100 {
		assert.Equal(t, yield, p.next(0, 0, limit))
		k.handOver(&p, 64*200*time.Microsecond) // longer than a time slice, but only because they are many
	}
	assert.Zero(t, k.asked)
	assert.Equal(t, yield, p.next(63*limit, 0, limit))
	assert.Equal(t, sleep, p.next(64*limit, 0, limit))
}

func TestAPollerBesideAComputationSleepsInsteadOfYielding(t *testing.T) {
	for _, ranksPerCPU := range []int{1, 4} {
		p, k, yields := pacer{ranksPerCPU: ranksPerCPU}, kernel{}, 0
		const waits = 100 * maxBackoff
		for range waits {
			if p.next(probeEvery, probeEvery, limit) == yield {
				yields++
				k.handOver(&p, lostSlice)
			}
		}
		assert.Less(t, yields, 110)
		assert.GreaterOrEqual(t, yields, 100, "it keeps trying whether the computation has ended")
	}
}

func TestAPollerBesideAComputationStillSpinsForAPeerOnAnotherCPU(t *testing.T) {
	assert.Equal(t, spin, (&pacer{ranksPerCPU: 1, shared: true, sleeps: 1}).next(0, 0, limit))
	assert.Equal(t, sleep, (&pacer{ranksPerCPU: 2, sleeps: 1}).next(0, 0, limit))
}

func TestARareLostSliceSendsNobodyToSleep(t *testing.T) {
	p, k := pacer{ranksPerCPU: 4}, kernel{}
	for range 10 {
		k.handOver(&p, lostSlice)
		for range minBackoff {
			assert.Equal(t, yield, p.next(0, 0, limit))
			k.handOver(&p, quickTurn)
		}
	}
}
