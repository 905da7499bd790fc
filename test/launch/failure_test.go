//go:build linux

package launch_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// everywhere runs f with the flags for three ranks on this host, and for three on two others.
func everywhere(t *testing.T, f func(t *testing.T, launch func(args ...string) *job)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		f(t, func(args ...string) *job { return launch(t, append([]string{"-n", "3"}, args...)...) })
	})
	t.Run("remote", func(t *testing.T) {
		t.Parallel()
		flags := []string{"-H", "a,b:2", "--rsh", netns.Loopback(t)}
		f(t, func(args ...string) *job { return launch(t, append(flags, args...)...) })
	})
}

func TestTheFirstFailureEndsTheJob(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		launch("sh", "-c", "[ $GORUN_RANK = 1 ] && exit 7; sleep 60").ends(7).lastSays("rank 1 on host").lastSays("exited with status 7")
		launch("sh", "-c", "[ $GORUN_RANK = 2 ] && kill -SEGV $$; sleep 60").ends(139).lastSays("rank 2").lastSays("SIGSEGV")
		launch(probe, "join", "1:exit=0", "finish").ends(1).lastSays("rank 1").lastSays("without calling Close")
		launch(probe, "1:exit=0", "join").ends(1).lastSays("rank 1").lastSays("without completing Init")
		launch("sh", "-c", `[ $GORUN_RANK = 2 ] || exec "$0" join`, probe).ends(1).lastSays("rank 2")
		launch(probe, "join", "1:abort=256", "sleep").ends(1)
		j := launch(probe, "join", "2:abort=9", "sleep").ends(9).lastSays("rank 2").lastSays("failed: aborted")
		assert.Contains(t, j.stderr.String(), "in detail")
	})
}

func TestRanksThatGorunEndsAreNotBlamed(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		const script = `[ $GORUN_RANK = 0 ] && trap "exit 5" TERM; [ $GORUN_RANK = 1 ] && trap "" TERM
			[ $GORUN_RANK = 2 ] && exec "$0" join ready sleep; "$0" join ready sleep & wait; sleep 60`
		j := launch("--grace", "0.2", "sh", "-c", script, probe).ready(3)
		require.NoError(t, syscall.Kill(j.pid(2), syscall.SIGKILL))
		j.ends(137).lastSays("rank 2")
	})
}

func TestASecondaryFailureYieldsToItsCause(t *testing.T) {
	everywhere(t, func(_ *testing.T, launch func(...string) *job) {
		// Rank 2 hangs up at once, but its wrapper's status comes after rank 0's.
		const slow = `"$0" "$@"; s=$?; [ $GORUN_RANK = 2 ] && sleep 0.2; exit $s`
		launch("sh", "-c", slow, probe, "join", "2:exit=6", "0:complain=1", "sleep").ends(6).lastSays("rank 2")
		launch(probe, "join", "0:complain=3", "sleep").ends(3).lastSays("rank 0")
	})
}

func TestAWrapperCannotHideItsProgramsDeath(t *testing.T) {
	t.Parallel()
	launch(t, "-n", "2", "--grace", "0.1", "sh", "-c", `"$0" join 1:exit=3 finish; sleep 60`, probe).ends(1).lastSays("rank 1")
}

func TestKeepGoing(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		launch("--keep-going", probe, "join", "1:exit=4", "await-failure", "finish").ends(4).prints("0 heard of 1", "2 heard of 1").lastSays("rank 1")
		launch("--keep-going", probe, "join", "1:abort=5", "sleep").ends(5)
		j := launch("--keep-going", probe, "1:exit=4", "join").ends(4).lastSays("rank 1")
		assert.Equal(t, 2, strings.Count(j.stderr.String(), "rank 1 failed"), "both survivors' Init names it")
	})
}

// wrapped has every rank start a child that knows nothing of the library.
func wrapped() []string { return []string{"sh", "-c", `sleep 60 & "$0" join ready sleep`, probe} }

func TestKillingAnythingLeavesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		launch(wrapped()...).ready(3).signal(syscall.SIGKILL).ends(-1)

		j := launch(wrapped()...).ready(3)
		require.NoError(t, syscall.Kill(j.find("gorun agent"), syscall.SIGKILL))
		j.ends(1).lastSays("lost host").lastSays("SIGKILL")

		j = launch(wrapped()...).ready(3)
		require.NoError(t, syscall.Kill(j.pid(1), syscall.SIGKILL))
		j.ends(137).lastSays("rank 1")
	})
}

func TestKillingTheRemoteKeeper(t *testing.T) {
	t.Parallel()
	j := launch(t, append([]string{"-H", "far:2", "--rsh", netns.Loopback(t)}, wrapped()...)...).ready(2)
	require.NoError(t, syscall.Kill(j.find("gorun agent-keeper"), syscall.SIGKILL))
	j.ends(1).lastSays("host far")
}

func TestRanksEndWhenNobodyIsLeftToEndThem(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", "sh", "-c", `"$0" join ready sleep; true`, probe).ready(2).signal(syscall.SIGSTOP)
	require.NoError(t, syscall.Kill(j.find("gorun agent"), syscall.SIGKILL))
	j.signal(syscall.SIGKILL).ends(-1)
}

func TestSignalsAreForwarded(t *testing.T) {
	everywhere(t, func(_ *testing.T, launch func(...string) *job) {
		const script = `for s in USR1 USR2; do trap "echo got $s" $s; done; trap "echo got $0; exit" $0; echo ready; while :; do sleep 0.05; done`
		for name, sig := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM} {
			j := launch("--grace", "1m", "sh", "-c", strings.Replace(script, "exit", "exit 0", 1), name).ready(3)
			j.signal(syscall.SIGUSR1).sees(&j.stdout, "got USR1", 3)
			j.signal(syscall.SIGUSR2).sees(&j.stdout, "got USR2", 3)
			j.signal(sig).ends(0).sees(&j.stdout, "got "+name, 3)
		}
		launch(probe, "join", "ready", "sleep").ready(3).signal(syscall.SIGINT).ends(130).lastSays("SIGINT")
	})
}

func TestDeafRanksAreKilled(t *testing.T) {
	t.Parallel()
	const deaf = `trap "echo heard" INT TERM; echo ready; while :; do sleep 0.05; done`
	launch(t, "-n", "2", "--grace", "0.1", "sh", "-c", deaf).ready(2).signal(syscall.SIGTERM).ends(137)
	j := launch(t, "-n", "2", "--grace", "1h", "sh", "-c", deaf).ready(2)
	j.signal(syscall.SIGINT).sees(&j.stdout, "heard", 2).signal(syscall.SIGINT).ends(137)
}

func TestSuspendStopsTheRanks(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		j := launch(probe, "ready", "sleep").ready(3).signal(syscall.SIGTSTP)
		stopped := func(pid int) bool { return strings.Contains(procFile(pid, "status"), "(stopped)") }
		require.True(t, within(patience, func() bool { return stopped(j.pid(2)) && stopped(j.Process.Pid) }))
		j.signal(syscall.SIGCONT)
		require.True(t, within(patience, func() bool { return !stopped(j.pid(2)) }))
		j.signal(syscall.SIGTERM).ends(143)
	})
}

func TestQuitSaysWhatRanksWaitFor(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		j := launch("sh", "-c", `[ $GORUN_RANK = 2 ] && echo ready && exec sleep 60; exec "$0" ready sleep`, probe).ready(3)
		j.signal(syscall.SIGQUIT).sees(&j.stderr, "rank 2 on host", 1)
		assert.Regexp(t, `rank 0 .*\n  probe 0 is idle\n(  .*\n)*rank 1 .*\n  probe 1 is idle\n(  .*\n)*rank 2 .*\n  has not called Init\n`, j.stderr.String())
		j.signal(syscall.SIGTERM).ends(143)
	})
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", "--timeout", "2", probe, "join", "0:finish", "sleep").ends(124).lastSays("timed out after 2s")
	assert.Regexp(t, `rank 0 .*\n  waiting in Close.*\n  probe 0 is idle\n(  .*\n)*rank 1 .*\n  probe 1 is idle\n`, j.stderr.String())
	launch(t, "--timeout", "1h", "true").ends(0)
}
