package tcp

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A gauged is a gauge on an imagined lane.
type gauged struct {
	gauge
	now   time.Time
	state sock.Flow
}

// run gives the lane a backlog, of which so many bytes are acknowledged after each step.
func (g *gauged) run(steps int, step time.Duration, acked int, each func()) {
	queued := steps*acked + minBacklog
	g.look(g.now, g.state, 0)
	g.give(queued)
	for range steps {
		g.now, g.state.Acked, queued = g.now.Add(step), g.state.Acked+uint64(acked), queued-acked
		each()
		g.look(g.now, g.state, queued)
	}
}

func measured(t *testing.T) *gauged {
	g := &gauged{state: sock.Flow{Window: 1 << 30}}
	g.run(60, time.Millisecond, 100e3, func() {})
	assert.InEpsilon(t, 100e6, g.rate, 0.01)
	return g
}

func TestAGaugeFollowsTheLink(t *testing.T) {
	g := measured(t)
	step := 0
	g.run(3, time.Millisecond, 100e3, func() {
		if step++; step == 2 {
			g.now = g.now.Add(200 * time.Millisecond)
		}
	})
	assert.InEpsilon(t, 100e6, g.rate, 0.01, "one retransmission says little")
	g.run(60, time.Millisecond, 10e3, func() {})
	assert.InEpsilon(t, 10e6, g.rate, 0.01)
	g.retry()
	g.run(10, time.Millisecond, 100e3, func() {})
	assert.InEpsilon(t, 100e6, g.rate, 0.01)
}

func TestAGaugeIsNotMisledByABurstAfterAPause(t *testing.T) {
	g := &gauged{}
	for range 10 {
		burst := uint64(256 << 10)
		g.look(g.now, g.state, 0)
		g.give(1 << 20)
		for range 10 {
			g.now, g.state.Acked, burst = g.now.Add(time.Millisecond), g.state.Acked+burst+10e3, 0
			g.look(g.now, g.state, 1<<19)
		}
		g.now, g.state.Acked = g.now.Add(time.Millisecond), g.state.Acked+10e3
	}
	assert.InEpsilon(t, 10e6, g.rate, 0.01)
}

func TestAGaugeDoesNotBlameTheLinkForEitherProcess(t *testing.T) {
	g := measured(t)
	g.run(100, time.Millisecond, 10e3, func() { g.state.WindowLimited += time.Millisecond })
	g.run(100, time.Millisecond, 10e3, func() { g.state.Window -= 10e3 })
	for range 100 { // the sender looks long after the lane has run dry
		g.look(g.now, g.state, 0)
		g.give(1e6)
		g.now, g.state.Acked, g.state.Rate = g.now.Add(time.Second), g.state.Acked+1e6, 100e6
		g.look(g.now, g.state, 0)
	}
	assert.InEpsilon(t, 100e6, g.rate, 0.01)
}

// piece has n bytes acknowledged all at once, after they have stood still for a time. The look that sees it is late.
func (g *gauged) piece(n int, stands time.Duration) {
	g.look(g.now, g.state, 0)
	g.give(n)
	g.now = g.now.Add(stands)
	g.look(g.now, g.state, n)
	g.now, g.state.Acked, g.state.Rate = g.now.Add(2*lateLook), g.state.Acked+uint64(n), 1e9
	g.look(g.now, g.state, 0)
}

func TestAGaugeFindsOutALinkThatHoldsUpSinglePieces(t *testing.T) {
	g := measured(t)
	for range len(g.recent) {
		g.piece(64e3, 32*time.Millisecond)
	}
	assert.InEpsilon(t, 2e6, g.rate, 0.01)
}

func TestWithoutABacklogALaneEarnsItsRateInSteps(t *testing.T) {
	g := &gauged{}
	g.piece(64e3, 32*time.Millisecond)
	g.retry()
	for steps := 0; g.doubtful; steps++ {
		require.Less(t, steps, 100)
		before := g.rate
		g.piece(8<<20, 0)
		require.LessOrEqual(t, g.rate, 2.01*before)
	}
	assert.Greater(t, g.rate, 0.3e9, "the trial lasts until the rate is about right")
}

func TestAPollLooksAtFewPeersAndLeavesNoneOut(t *testing.T) {
	m := new(module)
	var all []*endpoint
	for peer := range btl.PeerID(5 * looksPerPoll) {
		all = append(all, newEndpoint(m, peer))
	}
	m.observed = slices.Clone(all)
	for left := len(all); left > 0; left -= looksPerPoll {
		require.Len(t, m.observed, left)
		m.observe()
	}
	assert.False(t, slices.ContainsFunc(all, func(e *endpoint) bool { return e.looked.IsZero() }))
}
