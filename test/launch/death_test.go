//go:build linux

package launch_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// faults returns the path of the program with the scenarios.
func faults() string { return filepath.Join(bin, "faults") }

// oks checks that n ranks got through their scenario.
func (j *job) oks(n int) *job {
	j.t.Helper()
	assert.Len(j.t, slices.DeleteFunc(j.stdout.lines(), func(line string) bool { return line != "ok" }), n, "stderr:\n%.4000s", &j.stderr)
	return j
}

// onEachPath runs f with flags for each way that ranks reach each other and their workers.
func onEachPath(t *testing.T, f func(t *testing.T, start starter)) {
	t.Parallel()
	for _, flags := range []string{
		"--dpu=local --btl=self,sm", "--dpu=local --btl=self,tcp", "--dpu=local --btl=self,tcp --tls", "--dpu=off", "--dpu=auto",
	} {
		t.Run(flags, func(t *testing.T) { f(t, under(t, strings.Fields(flags)...)) })
	}
}

var deaths = []string{"die-in-collective", "die-in-transfer", "die-with-lock", "die-in-append"}

func TestADeathAtAnAwkwardMomentEndsTheJob(t *testing.T) {
	onEachPath(t, func(_ *testing.T, start starter) {
		for _, scenario := range append(deaths, "die-before-init") {
			start("-n", "3", faults(), scenario).ends(137).lastSays("rank 1 on host")
		}
		start("-n", "3", faults(), "exit-unclosed").ends(1).lastSays("rank 1 on host").lastSays("without calling Close")
	})
}

func TestSurvivorsGoOn(t *testing.T) {
	onEachPath(t, func(t *testing.T, start starter) {
		for _, scenario := range deaths {
			start("-n", "4", "--keep-going", faults(), scenario).ends(137).oks(3).lastSays("rank 1 on host")
		}
		start("-n", "3", "--keep-going", faults(), "exit-unclosed").ends(1).oks(2).lastSays("rank 1 on host")
		j := start("-n", "3", "--keep-going", faults(), "die-before-init").ends(137).oks(0)
		assert.Equal(t, 2, strings.Count(j.stderr.String(), "Init: exchange addresses: rank 1 failed"), "stderr:\n%s", &j.stderr)
	})
}

func TestSurvivorsOnOtherHostsGoOn(t *testing.T) {
	t.Parallel()
	for _, scenario := range deaths {
		launch(t, "-H", "127.0.0.1,127.0.0.2:2,127.0.0.3", "--keep-going", faults(), scenario).ends(137).oks(3)
	}
}

func TestARankThatComputesIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	launch(t, "-H", "127.0.0.1,127.0.0.2", faults(), "compute").with("GORUN_LINK_TIMEOUT=2s", "GOMAXPROCS=1").ends(0).oks(2)
}

func TestARankWithEveryPBusyStillServesAfterASleep(t *testing.T) {
	t.Parallel()
	// The long timeout keeps any timer from waking the runtime.
	launch(t, "-n", "2", "--btl", "self,tcp", faults(), "serve-while-busy").with("GORUN_LINK_TIMEOUT=1h", "GOMAXPROCS=1").ends(0).oks(2)
}

func TestCloseLeavesNoGoroutineDescriptorOrSegment(t *testing.T) {
	onEachPath(t, func(_ *testing.T, start starter) { start("-n", "3", faults(), "leaks").ends(0).oks(3) })
}

func TestClosingAWindowInUse(t *testing.T) {
	onEachPath(t, func(_ *testing.T, start starter) { start("-n", "2", faults(), "close-in-use").ends(0).oks(2) })
}

func TestRanksThatDisagreeOnTLSSaySo(t *testing.T) {
	t.Parallel()
	j := launch(t, "--btl=self,tcp", "--dpu=off", "-n", "1", faults(), "exercise", ":", "-x", "GORUN_TLS=1", faults(), "exercise")
	assert.NotZero(t, j.status())
	assert.Contains(t, j.stderr.String(), "only one of the two processes has GORUN_TLS set")
}

func TestACutLinkIsNoticedWithoutTheLaunchersHelp(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, tls, does string }{{"busy", "0", "spin"}, {"idle", "0", "deadlock"}, {"encrypted", "1", "spin"}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			// gorun reaches these hosts through pipes, which the cut leaves whole.
			cluster := netns.Start(t, "a", "b")
			j := launch(t, "-H", "a,b", "--rsh", cluster.Rsh, ring, c.does).with("GORUN_LINK_TIMEOUT=2s", "GORUN_TLS="+c.tls).ready(2)
			require.NoError(t, cluster.Cut(cluster.Hosts[1]))
			j.ends(1).lastSays("the link from rank").lastSays("its host has not answered for 2s")
		})
	}
}
