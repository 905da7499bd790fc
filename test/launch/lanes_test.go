//go:build linux

package launch_test

import (
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

var laneSpeed = flag.Int("lane-speed", 0, "compare transfers over two links with one link of so many Mbit/s")

func init() { programs = append(programs, "test/launch/testdata/lanes") }

const mib = 1 << 20

// twoLinks is hosts a and b with two networks between them, and a job of the program lanes.
type twoLinks struct {
	*netns.Cluster
	t    *testing.T
	nets [2]netns.Network

	*job
	input io.WriteCloser
	steps int
}

// newTwoLinks shapes the networks to so many Mbit/s.
func newTwoLinks(t *testing.T, mbits ...int) *twoLinks {
	l := &twoLinks{Cluster: netns.Start(t, "a", "b"), t: t}
	second, err := l.AddNetwork(1)
	require.NoError(t, err)
	l.nets = [2]netns.Network{l.Network(), second}
	for i, speed := range mbits {
		require.NoError(t, l.nets[i].Shape(speed))
	}
	return l
}

func (l *twoLinks) onBoth(script string) {
	for i, h := range l.Hosts {
		require.NoError(l.t, h.Run("sh", "-ec", script, "sh", fmt.Sprint(i+1)))
	}
}

// begin starts a job. words are gorun's flags, and may end with a program that runs the ranks.
func (l *twoLinks) begin(words ...string) {
	args := slices.Concat([]string{"-H", "a,b", "--rsh", l.Rsh, "--dpu=off"}, words, []string{filepath.Join(bin, "lanes")})
	l.job, l.steps = launch(l.t, args...), 0
	var err error
	l.input, err = l.StdinPipe()
	require.NoError(l.t, err)
	l.ready(2)
}

// beginOn is begin with the given network as the first to answer.
func (l *twoLinks) beginOn(first int, words ...string) {
	require.NoError(l.t, l.nets[1-first].Cut())
	l.begin(words...)
	require.NoError(l.t, l.nets[1-first].Mend())
}

func (l *twoLinks) order(kind string, size, count int) {
	_, err := fmt.Fprintln(l.input, kind, size, count)
	require.NoError(l.t, err)
	l.steps++
}

// await returns the seconds that one transfer of the latest order took.
func (l *twoLinks) await() float64 {
	l.t.Helper()
	lines := l.sees(&l.stdout, "done", l.steps).stdout.lines()
	seconds, err := strconv.ParseFloat(strings.TrimPrefix(lines[len(lines)-1], "done "), 64)
	require.NoError(l.t, err)
	return seconds
}

func (l *twoLinks) sent(h *netns.Host) (bytes [2]float64) {
	for i, n := range l.nets {
		sent, err := n.Sent(h)
		require.NoError(l.t, err)
		bytes[i] = float64(sent)
	}
	return bytes
}

// shareOf runs transfers, and returns the part of a host's output that has gone over the second network.
func (l *twoLinks) shareOf(h *netns.Host, kind string, size, count int) float64 {
	l.t.Helper()
	before := l.sent(h)
	l.order(kind, size, count)
	l.await()
	after := l.sent(h)
	return (after[1] - before[1]) / (after[0] - before[0] + after[1] - before[1])
}

func (l *twoLinks) share(kind string, size, count int) float64 {
	l.t.Helper()
	return l.shareOf(l.Hosts[0], kind, size, count)
}

// reaches repeats transfers until the second network's share is as given. A busy machine may spoil some measurements.
func (l *twoLinks) reaches(want, delta float64, h *netns.Host, kind string, size, count int) {
	l.t.Helper()
	var share float64
	reached := within(patience, func() bool {
		share = l.shareOf(h, kind, size, count)
		return want-delta <= share && share <= want+delta
	})
	require.True(l.t, reached, "the share of %s's %s of %d bytes is %.2f and not %.2f", h.Name, kind, size, share, want)
}

// settles is reaches for large sends.
func (l *twoLinks) settles(want, delta float64) {
	l.t.Helper()
	l.reaches(want, delta, l.Hosts[0], "send", 4*mib, 2)
}

func (l *twoLinks) hasConnections(n int) {
	l.t.Helper()
	var out []byte
	has := within(patience, func() bool {
		out, _ = l.Hosts[0].Command("ss", "-Htn", "state", "established").Output()
		return strings.Count(string(out), "\n") == n
	})
	require.True(l.t, has, "not %d connections:\n%s", n, out)
}

func (l *twoLinks) finish() {
	l.t.Helper()
	require.NoError(l.t, l.input.Close())
	l.ends(0)
}

func TestLargeTransfersAreStripedOverEqualLinks(t *testing.T) {
	t.Parallel()
	l := newTwoLinks(t, 200, 200)
	// None of these is a lane of its own.
	l.onBoth(clutter + "\nip addr add fd77::$1/64 dev eth1 nodad")
	for _, flags := range [][]string{nil, {"--tls"}} {
		l.begin(flags...)
		l.share("swap", 1000, 500)
		l.hasConnections(1)
		l.settles(0.5, 0.1)
		for _, kind := range []string{"swap", "put", "get"} {
			l.reaches(0.5, 0.2, l.Hosts[0], kind, 4*mib, 2)
		}
		l.hasConnections(2)
		l.finish()
	}
}

func TestASlowLinkIsLeftOutWhicheverAnswersFirst(t *testing.T) {
	t.Parallel()
	l := newTwoLinks(t, 20, 200)
	for first := range l.nets {
		l.beginOn(first)
		l.settles(1, 0.01)
		for _, h := range l.Hosts {
			l.reaches(1, 0.05, h, "swap", 1000, 200)
		}
		l.finish()
	}
}

func TestALinkThatChangesItsSpeedIsMeasuredAgain(t *testing.T) {
	t.Parallel()
	l := newTwoLinks(t, 200, 200)
	l.beginOn(0)
	l.settles(0.5, 0.1)
	require.NoError(t, l.nets[0].Shape(20))
	l.settles(1, 0.01)
	require.NoError(t, l.nets[0].Shape(200))
	l.settles(0.5, 0.1)
	l.finish()
}

func TestSmallMessagesTakeTheNominallyFasterLink(t *testing.T) {
	t.Parallel()
	for fast := range 2 {
		l := newTwoLinks(t)
		require.NoError(t, l.nets[1-fast].Claim(1000))
		l.begin()
		l.reaches(float64(fast), 0.05, l.Hosts[0], "swap", 1000, 200)
		assert.InDelta(t, fast, l.share("send", 4*mib, 2), 0.01)
		l.finish()
	}
}

func TestAFasterLinkThatAnswersLateStillGetsTheSmallMessages(t *testing.T) {
	t.Parallel()
	l := newTwoLinks(t)
	require.NoError(t, l.nets[0].Claim(1000))
	// At this rate a few packets take a good part of a second.
	l.onBoth("echo 1 >/proc/sys/net/ipv6/conf/eth1/disable_ipv6; tc qdisc add dev eth1 root tbf rate 4kbit burst 100 limit 10k")
	l.begin()
	l.onBoth("tc qdisc change dev eth1 root tbf rate 1gbit burst 256k limit 1m")
	l.reaches(1, 0.05, l.Hosts[0], "swap", 1000, 200)
	l.finish()
}

func TestOnlyAllowedAndSeparateDevicesMakeLanes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		words  []string
	}{
		"GORUN_TCP_IF":            {words: []string{"-x", "GORUN_TCP_IF=eth0"}},
		"GORUN_TCP_IF at one end": {words: []string{"sh", "-c", `[ $(hostname) = b ] || export GORUN_TCP_IF=eth0; exec "$0"`}},
		"one subnet":              {script: `ip addr flush dev eth1; ip addr add 10.77.0.1$1/24 dev eth1`},
		"a link that is dead":     {script: `ip neigh replace 10.77.1.$((3 - $1)) lladdr 02:00:00:00:00:99 dev eth1`},
		// The lowest numbers stay free.
		"few descriptors at b": {words: []string{"bash", "-c", `[ $(hostname) = a ] || ulimit -n 128; for fd in {48..127}; do eval "exec $fd</dev/null"; done; exec "$0"`}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newTwoLinks(t)
			l.onBoth(c.script)
			l.beginOn(0, c.words...)
			assert.Less(t, l.share("swap", 4*mib, 8), 0.01)
			l.hasConnections(1)
			l.finish()
		})
	}
}

func TestACutOfAnIdleLaneIsSurvived(t *testing.T) {
	t.Parallel()
	// The first connection is the one that is cut, after the messages have left it.
	l := newTwoLinks(t, 20, 200)
	l.beginOn(0, "-x", "GORUN_LINK_TIMEOUT=2s")
	l.settles(1, 0.01)
	require.NoError(t, l.nets[0].Cut())
	l.hasConnections(1)
	l.share("swap", 4*mib, 2)
	l.finish()

	// Here a transfer comes before the cut has been noticed.
	l = newTwoLinks(t, 200, 200)
	l.beginOn(0, "-x", "GORUN_LINK_TIMEOUT=1m")
	l.settles(0.5, 0.1)
	home := int(l.share("send", 1000, 200) + 0.5)
	require.NoError(t, l.nets[1-home].Cut())
	time.Sleep(1100 * time.Millisecond)
	assert.InDelta(t, home, l.share("send", 4*mib, 2), 0.01)
	require.NoError(t, l.nets[1-home].Mend())
	l.settles(0.5, 0.1)
	l.finish()
}

func TestACutOfALaneInUseBreaksTheLinkButAStoppedPeerDoesNot(t *testing.T) {
	t.Parallel()
	for cut := range 2 {
		l := newTwoLinks(t, 200, 200)
		l.beginOn(0, "-x", "GORUN_LINK_TIMEOUT=2s")
		l.settles(0.5, 0.1)
		underWay := func(size, count int) {
			before := l.sent(l.Hosts[0])[cut]
			l.order("send", size, count)
			require.True(t, within(patience, func() bool { return l.sent(l.Hosts[0])[cut] > before+mib }))
		}
		underWay(32*mib, 1)
		require.NoError(t, syscall.Kill(l.pid(cut), syscall.SIGSTOP))
		time.Sleep(4 * time.Second)
		require.NoError(t, syscall.Kill(l.pid(cut), syscall.SIGCONT))
		l.await()
		l.settles(0.5, 0.1)

		underWay(32*mib, 1000)
		require.NoError(t, l.nets[cut].Cut())
		assert.Contains(t, l.ends(1).stderr.String(), "the link from")
	}
}

// TestLaneSpeeds is a benchmark, for an idle machine.
func TestLaneSpeeds(t *testing.T) {
	speed := *laneSpeed
	if speed == 0 {
		t.Skip("give -lane-speed, such as 400")
	}
	// The first transfer also opens and measures the lanes.
	transfers := []struct {
		kind        string
		size, count int
	}{{"send", 64 * mib, 1}, {"send", 64 * mib, 3}, {"send", 8 * mib, 9}, {"send", mib, 41}, {"put", 16 * mib, 5}, {"get", 16 * mib, 5}}
	var alone []float64
	for _, c := range []struct {
		name          string
		second, first int
		flags         []string
		atLeast       float64
	}{
		{"one link", speed, 0, []string{"-x", "GORUN_TCP_IF=eth0"}, 1},
		{"two equal links", speed, 0, nil, 1.8},
		{"two equal links, TLS", speed, 0, []string{"--tls"}, 1.8},
		{"fast link first", speed / 10, 0, nil, 0.98},
		{"slow link first", speed / 10, 1, nil, 0.98},
	} {
		l := newTwoLinks(t, speed, c.second)
		l.beginOn(c.first, c.flags...)
		for i, x := range transfers {
			l.order(x.kind, x.size, x.count)
			rate := float64(x.size) * 8 / 1e6 / l.await()
			if len(alone) == i {
				alone = append(alone, rate)
			}
			fmt.Printf("%-21s %4s %2d MiB x %-2d %6.0f Mbit/s %5.2f\n", c.name, x.kind, x.size/mib, x.count, rate, rate/alone[i])
			if rate < c.atLeast*alone[i] {
				t.Errorf("%s: less than %v times one link for %+v", c.name, c.atLeast, x)
			}
		}
		l.finish()
	}
}
