package pml

import (
	"math/bits"
	"time"
)

// Between neighbours, neither rendezvous protocol always wins. The pipeline copies twice, but on two cores at once, and
// without the kernel's cost for each page. A get copies once and needs nothing of the sender, so it wins if the sender is
// busy or has no core. The receiver therefore times its transfers from each neighbour, uses the protocol that was
// faster, and now and then gives the other a trial.
//
// Transfers overlap, so what is timed is a period in which at least one is under way. A run is a few periods of one
// protocol, and counts with its fastest, which leaves out page faults and lost time slices.
const (
	// maxPeriodTransfers ends a period that would otherwise go on for ever.
	maxPeriodTransfers = 64
	// A run ends after runPeriods, or sooner once it has taken runTime.
	runPeriods = 4
	runTime    = time.Millisecond
	// After a trial, the leader runs for a multiple of the trial's time. That multiple starts at minPatience, and grows
	// by the same factor with each trial that the leader wins.
	minPatience, maxPatience = 4, 64
	// A get's time counts for more, because the process does nothing else meanwhile, as it can between a pipeline's pieces.
	getHandicap = 1.25
)

// contests has a contest for sizes up to 128 KiB, and one for each further factor of four.
type contests [5]contest

func (c *contests) forSize(size int) *contest {
	class := (bits.Len(uint(size-1)>>17) + 1) / 2
	return &c[min(class, len(c)-1)]
}

// A contest chooses between get and pipeline for transfers of similar sizes from one peer. The pipeline leads at first.
type contest struct {
	getLeads, inTrial bool
	// leaderCost is that of the leader's last run. Costs are in nanoseconds for a byte.
	leaderCost float64
	patience   int
	untilTrial time.Duration

	// underWay counts the transfers that have begun and not ended.
	underWay int
	// withheld counts the sends without a key since a transfer last began.
	withheld int
	period   period
	run      run
}

type period struct {
	start            time.Duration
	transfers, bytes int
}

type run struct {
	periods int
	took    time.Duration
	cost    float64
}

var clockStart = time.Now()

// clock returns the time for begin and end.
func clock() time.Duration { return time.Since(clockStart) }

func (c *contest) triesPipeline() bool { return c.getLeads && c.inTrial }

// withholdsKey reports whether the next send to the peer joins a trial of the pipeline. Only transfers from the peer can
// end the trial, so without those the sends soon leave it.
func (c *contest) withholdsKey() bool {
	if !c.triesPipeline() || c.withheld == maxPeriodTransfers {
		return false
	}
	c.withheld++
	return true
}

func (c *contest) usesGet() bool { return c.getLeads != c.inTrial }

// begin starts a transfer, and reports whether it should be a get.
func (c *contest) begin(now time.Duration) (get bool) {
	if c.underWay == 0 {
		c.period = period{start: now}
	}
	c.underWay++
	c.withheld = 0
	return c.usesGet()
}

// end records that a transfer has moved some bytes.
func (c *contest) end(now time.Duration, bytes int) {
	c.underWay--
	c.period.transfers++
	c.period.bytes += bytes
	if c.underWay > 0 && c.period.transfers < maxPeriodTransfers {
		return
	}
	took := now - c.period.start
	cost := float64(took) / float64(c.period.bytes)
	if c.usesGet() {
		cost *= getHandicap
	}
	c.period = period{start: now}
	if c.run.periods == 0 || cost < c.run.cost {
		c.run.cost = cost
	}
	c.run.periods++
	c.run.took += took
	if c.run.periods < runPeriods && c.run.took < runTime {
		return
	}
	if c.inTrial {
		c.endTrial()
	} else {
		c.endLeaderRun()
	}
	c.run = run{}
}

func (c *contest) endLeaderRun() {
	if c.patience == 0 {
		// The first run pays for fresh buffers, so the first trial is compared with a later one.
		c.patience = minPatience
		c.untilTrial = minPatience * c.run.took
	}
	c.leaderCost = c.run.cost
	c.untilTrial -= c.run.took
	c.inTrial = c.untilTrial <= 0
}

func (c *contest) endTrial() {
	if c.run.cost < c.leaderCost {
		c.getLeads = !c.getLeads
		c.patience = minPatience
	} else {
		c.patience = min(c.patience*minPatience, maxPatience)
	}
	c.untilTrial = time.Duration(c.patience) * c.run.took
	c.inTrial = false
}
