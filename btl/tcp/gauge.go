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
	// doubtful says that the lane may be much faster than rate, which only more pieces can show.
	doubtful bool

	// flow is from the latest look, and queued the output that the peer lacked then, plus the pieces given since.
	flow   sock.Flow
	queued int
	// loaded says that pieces may be among that.
	loaded bool

	// start is the latest look that saw progress or no backlog, and started its time.
	start   sock.Flow
	started time.Time
	// stood is how many seconds after that the lane was last seen to stand still.
	stood float64
	// backlogged says that the lane had a backlog then.
	backlogged bool
	// busy is the measurement in progress. easy covers what the lane has carried since it last had a lasting backlog.
	busy, easy tally
}

// A tally is bytes, and the seconds that they took.
type tally struct{ bytes, seconds float64 }

func (t *tally) add(bytes, seconds float64) { t.bytes, t.seconds = t.bytes+bytes, t.seconds+seconds }

// lasting reports whether the tally makes a measurement, however slow the lane.
func (t tally) lasting() bool { return t.seconds >= measureTime.Seconds() && t.bytes >= minMeasured }

// give notes a piece that has been written just after a look.
func (g *gauge) give(n int) { g.queued, g.loaded = g.queued+n, true }

// look takes in the state of the lane, which holds queued bytes in all. It reports whether a measurement has ended.
func (g *gauge) look(now time.Time, flow sock.Flow, queued int) (measured bool) {
	hadWork := g.loaded && g.queued >= minBacklog
	g.flow, g.queued, g.loaded = flow, queued, g.loaded && queued > 0
	acked, took := float64(flow.Acked-g.start.Acked), now.Sub(g.started).Seconds()
	if hadWork && acked == 0 {
		g.stood = took
		return false
	}
	// A window that shrinks shows a receiver that does not read, before it is full.
	heldUp := flow.WindowLimited != g.start.WindowLimited || float64(g.start.Window-flow.Window) > acked/2
	was, stood := g.backlogged, g.stood
	g.start, g.started, g.stood, g.backlogged = flow, now, 0, hadWork && queued >= minBacklog
	switch {
	case !hadWork:
		return false
	case was && g.backlogged && !heldUp:
		g.busy.add(acked, took)
		if g.busy.seconds >= measureTime.Seconds()/4 {
			g.easy = tally{}
		}
		return g.busy.lasting() && g.record(g.busy, false)
	case heldUp && (acked < g.rate*took || g.rate == 0 && took > lateLook.Seconds()):
		return false // the lane could have done better, so only good news counts
	case !g.backlogged && took-stood > lateLook.Seconds():
		if flow.Rate == 0 {
			return false
		}
		took = min(took, max(stood, acked/flow.Rate))
	}
	if g.easy.add(acked, took); !g.easy.lasting() && g.easy.bytes < max(maxBurst, g.rate*measureTime.Seconds()) {
		return false
	}
	// A token bucket passes a light load at any speed. So without a backlog, a lane has to earn its rate step by step.
	if credible := 2 * g.rate; credible > 0 && g.easy.bytes > credible*g.easy.seconds {
		return g.record(tally{g.easy.bytes, g.easy.bytes / credible}, true)
	}
	return g.record(g.easy, false)
}

// record ends a measurement, and returns true. The rate leaves out the longest of the recent ones,
// since a lost packet or a busy CPU spoils one now and then.
func (g *gauge) record(t tally, doubtful bool) bool {
	g.recent[g.count%len(g.recent)] = t
	g.count, g.busy, g.easy, g.doubtful = g.count+1, tally{}, tally{}, doubtful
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

// retry makes the next measurement the only one that counts.
func (g *gauge) retry() {
	g.recent, g.busy, g.easy, g.doubtful = [len(g.recent)]tally{}, tally{}, tally{}, true
}

const (
	// lookEvery spaces the looks at an endpoint's lanes, which cost two system calls each.
	lookEvery = 100 * time.Microsecond
	// looksPerPoll bounds the endpoints that a poll attends to, however many have pieces under way.
	looksPerPoll = 4
)

// An observer keeps looking at the lanes that have pieces under way, after the sender has handed over the last.
type observer struct {
	// observed take turns, and next is the place of the one whose turn it is.
	observed []*endpoint
	next     int
	// alarm has an armed module polled for the next look.
	alarm    *time.Timer
	alarmSet bool
}

func (m *module) observe() {
	now := time.Now()
	for range min(len(m.observed), looksPerPoll) {
		m.next %= len(m.observed)
		e := m.observed[m.next]
		if now.Sub(e.looked) >= e.pause {
			e.look(now)
		}
		if e.observed = e.pause > 0; e.observed {
			m.next++
			continue
		}
		last := len(m.observed) - 1
		m.observed[m.next] = m.observed[last]
		m.observed = m.observed[:last]
	}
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
