//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"slices"
	syncatomic "sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// UCX makes connections and keeps them alive with datagrams, which only a running process acknowledges. To UCX a
// stopped peer, a dead one and a cut link are therefore all the same, and the module takes the decision from it.
// It pings the peers that have been silent, and asks the witness about those that do not answer.
//
// Time is counted in rounds, so that none passes while this process is stopped itself.
const (
	roundLength = time.Second
	// peersInRound bounds the pings of a round.
	peersInRound = 128
	// stuckAfter is how long a running peer may be silent after UCX was short of buffers, before that counts as the cause.
	stuckAfter = 3 * roundLength
	// rcRetries is how often a card sends a packet again before it breaks the connection.
	rcRetries = 7
)

// A watch is the part of the module that notices silent peers.
type watch struct {
	linkTimeout time.Duration
	witness     optional.Witness
	// watched lists the connections in the order of their turns, and turn is the next. pinged lists those that owe an answer.
	watched, pinged []*conn
	turn            int
	// shortages is their count at the last round.
	shortages    uint
	stopWatchdog func()
	roundTimer   *time.Timer
	roundDue     syncatomic.Bool
}

// silence is what the watch knows of one connection.
type silence struct {
	// mark is how many batches had been received at the time marked. The peer was alive after the time alive.
	mark          uint32
	marked, alive time.Time
	// shortages is the module's count at the time marked.
	shortages uint
	awaited   bool
	// unheard is how long the peer has been running, or out of the witness's reach, without a word from it.
	unheard time.Duration
}

var _ optional.WitnessUser = (*module)(nil)

// UseWitness implements optional.WitnessUser.
func (m *module) UseWitness(w optional.Witness) { m.witness = w }

// retryPause returns the time after which a card is to send a packet again, for its retries to outlast the link's
// timeout. A card counts in powers of two. The least is UCX's default, and the most is a card's.
func (w *watch) retryPause() time.Duration {
	pause := 4096 * time.Nanosecond << 18
	for range 31 - 18 {
		if pause*rcRetries < w.linkTimeout {
			pause *= 2
		}
	}
	return pause
}

// timeoutOverrides returns the share of overrides that concerns an RDMA device.
func (w *watch) timeoutOverrides() map[string]string {
	return map[string]string{
		// That is ten years: UCX has no word for never here.
		"UD_TIMEOUT": "315360000s",
		// Only the timeout bounds the pause between retransmissions, which would grow as long as the peer was stopped.
		// So the pause is constant, and longer than UCX's first.
		"UD_TIMER_BACKOFF": "1",
		"UD_TIMER_TICK":    "100ms",
		"RC_TIMEOUT":       fmt.Sprintf("%dus", w.retryPause().Microseconds()),
	}
}

// startWatching has a connection take its turn from now on.
func (m *module) startWatching(c *conn) {
	c.silence = silence{mark: c.received, marked: time.Now(), shortages: m.shortages}
	m.watched = append(m.watched, c)
	if m.roundTimer == nil {
		m.roundTimer = time.AfterFunc(roundLength, func() {
			m.roundDue.Store(true)
			m.cfg.Wake()
		})
	}
}

func (m *module) stopWatching() {
	if m.roundTimer != nil {
		m.roundTimer.Stop()
	}
}

func (m *module) round() {
	m.roundDue.Store(false)
	m.pinged = slices.DeleteFunc(m.pinged, func(c *conn) bool {
		c.awaited = c.err == nil && c.received == c.mark
		return !c.awaited
	})
	m.shortages = shortages()
	for _, c := range m.pinged {
		c.inquire()
		if c.shortages != m.shortages && c.unheard >= stuckAfter {
			m.cfg.Fail(m.cfg.Self, lockedMemoryError())
		}
	}
	now := time.Now()
	for range min(len(m.watched), peersInRound) {
		m.watched[m.turn].takeTurn(now)
		m.turn = (m.turn + 1) % len(m.watched)
	}
	if m.roundTimer != nil { // the watchdog asks for rounds too
		m.roundTimer.Reset(roundLength)
	}
}

// takeTurn pings the peer if nothing has come from it since its last turn.
func (c *conn) takeTurn(now time.Time) {
	switch {
	case c.err != nil || c.awaited:
	case c.received != c.mark:
		c.silence = silence{mark: c.received, marked: now, alive: c.marked, shortages: c.m.shortages}
	default:
		c.awaited, c.m.pinged = true, append(c.m.pinged, c)
		c.control(ping)
	}
}

// inquire gives up a peer that has not answered its ping, unless it may be stopped or the link may come back.
func (c *conn) inquire() {
	m := c.m
	if m.witness == nil {
		return
	}
	testimony, err := m.witness.Ask(c.peer, c.alive)
	if err != nil {
		c.disconnect(fmt.Errorf("it is silent over UCX, and %w", err))
		return
	}
	// A peer that is out of reach may be stopped. But where no card would tell that from a cut, to wait could be to hang.
	if testimony == optional.Runs || testimony == optional.OutOfReach && !c.onCard() {
		c.unheard += roundLength
	}
	if c.cardDecides() {
		c.unheard = min(c.unheard, stuckAfter)
		return
	}
	// A link that is back just in time stays silent until the next retransmission.
	switch {
	case c.unheard <= m.linkTimeout+m.retryPause():
	case testimony == optional.OutOfReach:
		c.disconnect(fmt.Errorf("it has not answered for %v over UCX, and TCP does not reach it: the link is cut, or it is stopped for longer than %s",
			m.linkTimeout, settings.LinkTimeout))
	default:
		c.disconnect(fmt.Errorf("it runs, but has not answered for %v over UCX: the link is cut or, if it never worked, %s=^ucx does without it",
			m.linkTimeout, settings.BTL))
	}
}

// onCard reports whether a card keeps the connection, and it has worked once. The card then breaks it if it is cut.
func (c *conn) onCard() bool { return !c.alive.IsZero() && c.findRoute().put }

// cardDecides reports whether the ping or its answer may wait behind a card's puts and gets. These can take any time,
// and their target sees nothing of them.
func (c *conn) cardDecides() bool { return (c.requests > 0 || len(c.leases) > 0) && c.onCard() }
