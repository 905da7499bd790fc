package tcp

import (
	"cmp"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

const (
	// minBacklog is the least output whose progress says something: the last packets wait for delayed acknowledgements.
	minBacklog = 16 << 10
	// A measurement under a backlog lasts for measureTime and at least minMeasured bytes.
	measureTime = 8 * time.Millisecond
	minMeasured = 32 << 10
	// maxBurst is how much a slow link may pass at once after a pause, as a token bucket does.
	maxBurst = 512 << 10
	// After lateLook, the time since the previous look no longer stands for the time in which a lane ran dry.
	lateLook = 2 * time.Millisecond
)

// A gauge measures a lane's bandwidth, by how fast the peer's kernel acknowledges a backlog.
type gauge struct {
	// rate is in bytes a second, or 0 until it is known. It covers the recent measurements.
	rate   float64
	recent [5]tally
	// count is the number of measurements so far.
	count int

	// flow is from the latest look, and queued the output that the peer lacked then, plus the pieces given since.
	flow   sock.Flow
	queued int
	// loaded says that pieces may be among that.
	loaded bool

	// start is the latest look that saw progress or no backlog, and started its time.
	start   sock.Flow
	started time.Time
	// backlogged says that the lane had a backlog then.
	backlogged bool
	// busy is the measurement in progress. easy covers what the lane has carried since it last had a lasting backlog.
	busy, easy tally
}

// A tally is bytes, and the seconds that they took.
type tally struct{ bytes, seconds float64 }

func (t *tally) add(bytes, seconds float64) { t.bytes, t.seconds = t.bytes+bytes, t.seconds+seconds }

// give notes a piece that has been written just after a look.
func (g *gauge) give(n int) { g.queued, g.loaded = g.queued+n, true }

// look takes in the state of the lane, which holds queued bytes in all. It reports whether a measurement has ended.
func (g *gauge) look(now time.Time, flow sock.Flow, queued int) (measured bool) {
	hadWork := g.loaded && g.queued >= minBacklog
	g.flow, g.queued, g.loaded = flow, queued, g.loaded && queued > 0
	acked, took := float64(flow.Acked-g.start.Acked), now.Sub(g.started).Seconds()
	if hadWork && acked == 0 {
		return false
	}
	// A window that shrinks shows a receiver that does not read, before it is full.
	heldUp := flow.WindowLimited != g.start.WindowLimited || float64(g.start.Window-flow.Window) > acked/2
	was := g.backlogged
	g.start, g.started, g.backlogged = flow, now, hadWork && queued >= minBacklog
	switch {
	case !hadWork:
		return false
	case was && g.backlogged && !heldUp:
		g.busy.add(acked, took)
		if g.busy.seconds >= measureTime.Seconds()/4 {
			g.easy = tally{}
		}
		return g.busy.seconds >= measureTime.Seconds() && g.busy.bytes >= minMeasured && g.record(g.busy)
	case heldUp && (acked < g.rate*took || g.rate == 0 && took > lateLook.Seconds()):
		return false // the lane could have done better, so only good news counts
	case !g.backlogged && took > lateLook.Seconds():
		if flow.Rate == 0 {
			return false
		}
		took = min(took, acked/flow.Rate)
	}
	if g.easy.add(acked, took); g.easy.bytes < max(maxBurst, g.rate*measureTime.Seconds()) {
		return false
	}
	return g.record(g.easy)
}

// record ends a measurement, and returns true. The rate leaves out the longest of the recent ones,
// since a lost packet or a busy CPU spoils one now and then.
func (g *gauge) record(t tally) bool {
	g.recent[g.count%len(g.recent)] = t
	g.count, g.busy, g.easy = g.count+1, tally{}, tally{}
	var sum tally
	for _, t := range g.recent {
		sum.add(t.bytes, t.seconds)
	}
	if longest := slices.MaxFunc(g.recent[:], func(a, b tally) int { return cmp.Compare(a.seconds, b.seconds) }); longest != sum {
		sum.add(-longest.bytes, -longest.seconds)
	}
	g.rate = sum.bytes / sum.seconds
	return true
}

// retry makes the next measurement the only one that counts, and returns the count after it.
func (g *gauge) retry() int {
	g.recent, g.busy, g.easy = [len(g.recent)]tally{}, tally{}, tally{}
	return g.count + 1
}

// lookEvery spaces the looks at an endpoint's lanes, which cost two system calls each.
const lookEvery = 100 * time.Microsecond

// An observer keeps looking at the lanes that have pieces under way, after the sender has handed over the last.
type observer struct {
	observed []*endpoint
	// alarm has an armed module polled for the next look.
	alarm    *time.Timer
	alarmSet bool
}

func (m *module) observe() {
	now := time.Now()
	m.observed = slices.DeleteFunc(m.observed, func(e *endpoint) bool {
		if now.Sub(e.looked) >= e.pause {
			e.look(now)
		}
		e.observed = e.pause > 0
		return !e.observed
	})
}

func (m *module) setAlarm() {
	if len(m.observed) == 0 {
		return
	}
	pause := time.Second
	for _, e := range m.observed {
		pause = min(pause, max(e.pause, time.Millisecond))
	}
	if m.alarm == nil {
		m.alarm = time.AfterFunc(pause, m.cfg.Wake)
	}
	m.alarm.Reset(pause)
	m.alarmSet = true
}

func (m *module) stopAlarm() {
	if m.alarmSet {
		m.alarmSet = false
		m.alarm.Stop()
	}
}

// look updates the gauges, and sets the pause until the next look, which is 0 if none is needed.
func (e *endpoint) look(now time.Time) {
	e.looked, e.pause = now, 0
	measured := false
	for c := range e.open {
		flow, ok := c.wire.Flow()
		if !ok {
			c.gauge.loaded = false
			continue
		}
		queued := flow.Queued + c.unsent()
		if c.m.connector.tls {
			queued += c.fd.Queued()
		}
		g := &c.gauge
		measured = g.look(now, flow, queued) || measured
		if !g.loaded {
			continue
		}
		// Looks are rarer at a lane that stands still, or that has a long way to go.
		pause := min(max(lookEvery, flow.Silent/2), time.Second)
		if g.rate > 0 {
			pause = max(pause, min(time.Duration(float64(queued)/g.rate/4*float64(time.Second)), measureTime))
		}
		if e.pause == 0 || pause < e.pause {
			e.pause = pause
		}
	}
	if measured {
		e.review()
	}
}
