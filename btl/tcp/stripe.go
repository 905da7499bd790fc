package tcp

import (
	"math/bits"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

const (
	// widenFrom is the amount of bulk data for which further lanes are opened.
	widenFrom = 256 << 10
	// worthFactor is how many times slower than the fastest a lane may be, and still carry pieces.
	worthFactor = 4
	// minStripe is the least that a transfer is cut into.
	minStripe = 32 << 10
	// A lane that shares the load takes depthTime's worth of unsent output, within bounds. So each asks for more at the
	// pace of its link, and little is committed to one that turns out to be slow.
	depthTime          = 4 * time.Millisecond
	minDepth, maxDepth = 128 << 10, 4 << 20
	// A lane that is too slow gets another trial after so much sending, and then after twice as much each time.
	firstTrial, lastTrial = 2 * time.Second, time.Minute
	// maxSilence is how long ago a lane may last have answered, and still be trusted with a piece.
	maxSilence = time.Second
	// typicalMessage is the size for which lanes are compared as homes.
	typicalMessage = 16 << 10
)

// A lane is what a connection needs in order to be one of several.
type lane struct {
	wire   *wire
	path   path
	number uint8
	// welcomed says that the peer reads the lane.
	welcomed bool
	// worthy says that it is fast enough to carry pieces.
	worthy bool
	// depth is the limit on its socket's unsent output, or 0.
	depth int
	// bit stands for it in a LaneSet.
	bit   optional.LaneSet
	gauge gauge
}

// striping is an endpoint's state for spreading pieces.
type striping struct {
	// measuring says that there are several lanes, or may soon be.
	measuring bool
	// fastest is the highest rate that has been measured on a worthy lane.
	fastest float64
	// trialIn is the sending that remains until the next trial, out of trialEvery.
	trialIn, trialEvery time.Duration

	// observed says that the module's observer lists the endpoint.
	observed bool
	looked   time.Time
	pause    time.Duration
}

func (c *conn) usable() bool { return c.welcomed && c.err == nil }

// outclassed reports whether a speed is known, and not worth having beside the best.
func outclassed(speed, best float64) bool { return speed > 0 && speed*worthFactor < best }

// nominal returns the bandwidth that the lane's devices claim, or 0.
func (l *lane) nominal() float64 { return float64(l.path.speed()) * 1e6 / 8 }

// review decides which lanes carry what, after one has come or gone or been measured.
func (e *endpoint) review() {
	e.stale = true
	var nominal float64
	usable, expected := 0, e.opening
	for c := range e.open {
		expected = expected || !c.welcomed
		if c.usable() {
			nominal = max(nominal, c.nominal())
			usable++
		}
	}
	e.measuring, e.fastest = usable > 1 || expected, 0
	for c := range e.open {
		if c.worthy = c.usable() && !outclassed(c.nominal(), nominal); c.worthy {
			e.fastest = max(e.fastest, c.gauge.rate)
		}
	}
	worthy, home := 0, e.home
	for c := range e.open {
		fast := c.worthy && !outclassed(c.gauge.rate, e.fastest)
		if fast && c.gauge.flow.Silent < maxSilence && c.betterHome(home) {
			home = c
		}
		if c.worthy = fast || c.worthy && c.gauge.doubtful; c.worthy {
			worthy++
		}
	}
	if e.home.err == nil {
		e.moveHome(home, signalMove)
	}
	for c := range e.open {
		depth := 0
		if c.worthy && (worthy > 1 || expected) {
			depth = min(max(1<<bits.Len(uint(c.gauge.rate*depthTime.Seconds()))/2, minDepth), maxDepth)
		}
		if depth != c.depth {
			c.depth = depth
			c.wire.LimitUnsent(depth)
		}
		if c.starved && !c.worthy {
			c.m.announceRoom() // the sender need not wait for this lane any more
		}
	}
}

// betterHome reports whether messages would do clearly better on c than on other.
func (c *conn) betterHome(other *conn) bool {
	mine, theirs := c.gauge.rate, other.gauge.rate
	if mine == 0 || theirs == 0 {
		return other.nominal() > 0 && c.nominal() >= 2*other.nominal()
	}
	takes := func(c *conn) float64 { return c.gauge.flow.RoundTrip.Seconds()/2 + typicalMessage/c.gauge.rate }
	return outclassed(theirs, mine) || 2*takes(c) < takes(other)
}

func (e *endpoint) SendPiece(tag btl.Tag, id, offset uint64, data []byte) int {
	return e.SendStriped(optional.AllLanes, tag, id, offset, data)
}

func (e *endpoint) SendStriped(on optional.LaneSet, tag btl.Tag, id, offset uint64, data []byte) int {
	if e.untried != nil && e.bulk+len(data) >= widenFrom && e.home.fd != noFD {
		e.widen()
	}
	if !e.measuring || e.home.err != nil {
		n := e.home.SendPiece(tag, id, offset, data)
		e.bulk += n
		return n
	}
	c, size := e.pick(on, len(data))
	if c == nil {
		return 0
	}
	n := e.sendOn(c, tag, id, offset, data[:size])
	e.sent(c, n)
	return n
}

// sendOn sends a piece on a lane that has room.
func (e *endpoint) sendOn(c *conn, tag btl.Tag, id, offset uint64, data []byte) int {
	if c == e.home {
		return c.SendPiece(tag, id, offset, data)
	}
	e.home.signal(signalPass, int(c.number))
	n := c.SendPiece(tag, id, offset, data)
	c.signal(signalPass, int(e.home.number))
	return n
}

// sent has a piece's progress observed, and counts it towards the next trial of the slow lanes.
func (e *endpoint) sent(c *conn, n int) {
	c.gauge.give(n)
	e.pause = lookEvery
	if m := c.m; !e.observed {
		e.observed, m.observed = true, append(m.observed, e)
		if m.armed {
			m.setAlarm()
		}
	}
	if e.fastest == 0 {
		return
	}
	if e.trialIn -= time.Duration(float64(n) / e.fastest * float64(time.Second)); e.trialIn > 0 {
		return
	}
	if e.trialEvery > 0 {
		for c := range e.open {
			if !c.worthy {
				c.gauge.retry()
			}
		}
		e.review()
	}
	e.trialEvery = min(max(2*e.trialEvery, firstTrial), lastTrial)
	e.trialIn = e.trialEvery
}

// pick returns the lane for the next piece of a transfer that has so many bytes left, and the size of that piece.
// It returns nil if the piece should wait for a lane that is full.
func (e *endpoint) pick(on optional.LaneSet, left int) (best *conn, size int) {
	if now := time.Now(); now.Sub(e.looked) >= lookEvery {
		e.look(now)
	}
	var room [maxLanes]*conn
	lanes := e.candidates(room[:0], on)
	if len(lanes) == 0 {
		lanes = e.candidates(lanes, optional.AllLanes)
	}
	if len(lanes) == 0 {
		lanes = append(lanes, e.home)
	}
	rate := e.weight
	wait := func(c *conn) float64 { return float64(max(c.gauge.queued-minBacklog, 0)) / rate(c) }
	work, rates, full := float64(left), 0.0, false
	for _, c := range lanes {
		work, rates = work+wait(c)*rate(c), rates+rate(c)
		switch {
		case c.stuck:
			c.starved, full = true, true
		case best == nil || wait(c) < wait(best) || wait(c) == wait(best) && c == e.home:
			best = c
		}
	}
	if best == nil {
		return nil, 0
	}
	// With this share, all lanes would finish together.
	size = int((work/rates - wait(best)) * rate(best))
	if size <= 0 && full {
		return nil, 0
	}
	if best.depth > 0 {
		size = min(size, best.depth/2)
	}
	if size = max(size, minStripe) &^ (alignment - 1); left-size < minStripe {
		size = left
	}
	return best, size
}

// weight returns the rate by which a lane gets its share. Measurements of equal links differ by up to a factor of two,
// so a lane counts as the fastest unless it is known to be slower than that.
func (e *endpoint) weight(c *conn) float64 {
	if rate := c.gauge.rate; rate > 0 && 2*rate < e.fastest {
		return rate
	}
	return max(e.fastest, 1)
}

// candidates appends the lanes of a set that may take a piece. A lane may have been cut while it was idle,
// so it first has to get some padding acknowledged.
func (e *endpoint) candidates(lanes []*conn, on optional.LaneSet) []*conn {
	for c := range e.open {
		switch {
		case !c.worthy || c.err != nil || on != optional.AllLanes && on&c.bit == 0:
		case c == e.home || c.gauge.flow.Silent < maxSilence:
			lanes = append(lanes, c)
		case c.gauge.queued == 0:
			c.gauge.queued = frameHeader
			c.signal(signalPadding, 0)
		}
	}
	return lanes
}
