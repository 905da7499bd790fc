package tcp

import (
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

const (
	// minBacklog is the least output whose progress says something: the last packets wait for delayed acknowledgements.
	minBacklog = 16 << 10
	// A measurement lasts for measureTime and at least minMeasured bytes. It ends sooner if the lane has carried
	// what it was expected to in that time, and at least firstMeasured bytes.
	measureTime   = 8 * time.Millisecond
	minMeasured   = 64 << 10
	firstMeasured = 512 << 10
	// promptLook is the longest time between two looks that may stand for the time in which a lane ran dry.
	promptLook = 2 * time.Millisecond
)

// A gauge measures a lane's bandwidth, by how fast the peer's kernel acknowledges a backlog.
type gauge struct {
	// rate is in bytes a second, or 0 until it is known. It is the best of the recent measurements,
	// since a lost packet or a busy CPU spoils one now and then.
	rate   float64
	recent [4]float64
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
	// bytes and spent are the measurement in progress.
	bytes float64
	spent time.Duration
}

// give notes a piece that has been written just after a look.
func (g *gauge) give(n int) { g.queued, g.loaded = g.queued+n, true }

// look takes in the state of the lane, which holds queued bytes in all. It reports whether a measurement has ended.
func (g *gauge) look(now time.Time, flow sock.Flow, queued int) (measured bool) {
	backlog := g.loaded && g.queued >= minBacklog
	g.flow, g.queued, g.loaded = flow, queued, g.loaded && queued > 0
	acked, took := float64(flow.Acked-g.start.Acked), now.Sub(g.started)
	if backlog && acked == 0 {
		return false
	}
	// A window that shrinks shows a receiver that does not read, before it is full.
	heldUp := flow.WindowLimited != g.start.WindowLimited || float64(g.start.Window-flow.Window) > acked/2
	g.start, g.started = flow, now
	if !backlog {
		return false
	}
	// A lane that was held up or ran dry could have done better, so its rate counts only as good news.
	if heldUp || queued < minBacklog {
		if g.rate == 0 && took > promptLook || acked < g.rate*took.Seconds() {
			return false
		}
	}
	g.bytes += acked
	g.spent += took
	if (g.spent < measureTime || g.bytes < minMeasured) && g.bytes < max(g.rate*measureTime.Seconds(), firstMeasured) {
		return false
	}
	g.recent[g.count%len(g.recent)] = g.bytes / g.spent.Seconds()
	g.rate, g.count, g.bytes, g.spent = slices.Max(g.recent[:]), g.count+1, 0, 0
	return true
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
		pause = min(pause, max(e.pause, promptLook/2))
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
