//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// reportWith asks for the hang report until it has all the texts, since a goroutine may still be on its way into its call.
func (j *job) reportWith(texts ...string) (report string) {
	j.t.Helper()
	const end = "Ranks are numbered as in the world"
	missing := func(text string) bool { return !strings.Contains(report, text) }
	for tries := 0; slices.ContainsFunc(texts, missing); tries++ {
		require.Less(j.t, tries, 200, "the last report:\n%s", report)
		before := j.stderr.String()
		j.signal(syscall.SIGQUIT).sees(&j.stderr, end, strings.Count(before, end)+1)
		report = j.stderr.String()[len(before):]
	}
	return report
}

func TestTheHangReportHasPidsRequestsAndStacks(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		j := launch("sh", "-c", `"$0" stuck-in-many-ways; true`, faults()).ready(3)
		const at = ` at \S+/mistakes.go:\d+`
		want := fmt.Sprintf(`rank 0 on host \w+, pid %d:
  waits in mpi.WaitAll`+at+` for: all of its requests, with 2 of 2 pending
    request 0: receive from rank 1 with tag 1 on the world
    request 1: receive from rank 0 \(world rank 2\) with tag 2 on communicator #\d+ of size 3 \(mpi.\(\*Comm\).Split`+at+`\)
rank 1 on host \w+, pid %d:
  waits in mpi.WaitAny`+at+` for: any of its requests, with 2 of 2 pending
    request 0: receive from rank 0 with tag 3 on the world
    request 1: receive from rank 2 with tag 4 on the world
  a goroutine is outside the library, in sync.\(\*Mutex\).Lock:
    main.holdUp`+at+`
rank 2 on host \w+, pid %d:
`, j.pid(0), j.pid(1), j.pid(2))
		report := j.reportWith("all of its requests", "any of its requests", "in sync.(*Mutex).Lock:", "in time.Sleep:")
		assert.Regexp(t, want+`  is not asleep in the library
  a goroutine is outside the library, in time.Sleep:
    main.stuckInManyWays`+at+`
(    main\.\S+ at .*\n)+Ranks`, report)

		require.NoError(t, syscall.Kill(j.pid(2), syscall.SIGSTOP))
		assert.Regexp(t, want+"  does not answer\n", j.reportWith("does not answer"))
		j.signal(syscall.SIGTERM).signal(syscall.SIGCONT).ends(143)
	})
}

func TestTheHangReportFindsAProgramThatHasNotCalledInit(t *testing.T) {
	t.Parallel()
	// The program hangs in opening a pipe, beside another child of its wrapper's wrapper.
	pipe := t.TempDir() + "/pipe"
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	j := launch(t, "-n", "1", "sh", "-c", `sleep 60 & sh -c '"$0" open "$1" & echo ready 0 $!; wait' "$0" "$1"; true`, faults(), pipe).ready(1)
	j.reportWith(fmt.Sprintf("rank 0 on host localhost, pid %d:\n  has not called Init\n", j.pid(0)))
	j.signal(syscall.SIGTERM).ends(143)
}

func TestTheHangReportOfManyRanksIsShort(t *testing.T) {
	t.Parallel()
	const ranks = 65
	j := launch(t, "-n", fmt.Sprint(ranks), faults(), "late").ready(ranks)
	report := j.reportWith("64 ranks: 0-39, 41-64", "in time.Sleep:")
	assert.Regexp(t, fmt.Sprintf(`waiting for\nrank 40 on host localhost, pid %d:\n.*\n.* in time.Sleep:\n`, j.pid(40)), report)
	assert.Equal(t, 2, strings.Count(report, ", pid "), report)
	path := regexp.MustCompile(`report are in (\S+)`).FindStringSubmatch(report)
	require.NotNil(t, path, report)
	all, err := os.ReadFile(path[1])
	require.NoError(t, err)
	for rank := range ranks {
		assert.Contains(t, string(all), fmt.Sprintf("rank %d on host localhost, pid %d:\n", rank, j.pid(rank)))
	}
	j.signal(syscall.SIGTERM).ends(143)
}

func TestATimeoutWaitsForAReportThatComesSlowly(t *testing.T) {
	t.Parallel()
	// The last answer comes later than gorun may take to end the job.
	const ranks, gap = 5, 900 * time.Millisecond
	j := launch(t, "-n", fmt.Sprint(ranks), "--timeout", "3", "--grace", "0", probe, "join", "ready", "sleep")
	began := time.Now()
	j.ready(ranks)
	for rank := range ranks {
		_ = syscall.Kill(j.pid(rank), syscall.SIGSTOP)
	}
	for rank := range ranks {
		time.Sleep(time.Until(began.Add(3*time.Second + time.Duration(rank+1)*gap)))
		_ = syscall.Kill(j.pid(rank), syscall.SIGCONT)
	}
	assert.Contains(t, j.ends(124).stderr.String(), "rank 4 on host localhost")
}

// leftByThree returns the warnings of the scenario leave-messages.
func leftByThree(prefix string) string {
	return prefix + `: warning: 3 messages were never received:
  24 bytes from rank 2 to rank 0 with tag 5 on the world, and 2 more like it
` + prefix + `: warning: 3 requests were never waited for:
  rank 0: receive of up to 8 bytes from any rank with tag 9 on the world, and 2 more like it
`
}

const twoRoots = "warning: Close fails on every rank: a collective's messages were never received on the world: in Bcast, call 1, ranks 0 and 1 disagree on the root: 0 against 1\n"

func TestCloseWarnsOnceOfWhatWasLeft(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		assert.Equal(t, leftByThree("gorun"), launch(faults(), "leave-messages").ends(0).stderr.String())
	})
}

func TestCloseFailsAfterABcastWithTwoRoots(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "3", faults(), "two-roots").ends(1)
	assert.Equal(t, 1, strings.Count(j.stderr.String(), "disagree"), &j.stderr)
	assert.Contains(t, j.stderr.String(), twoRoots)
	launch(t, "-n", "2", faults(), "leave-early").ends(7).lastSays("rank 1 on host")
}

func TestARankThatExitsDuringTheAuditHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", faults(), "exit-in-close").ready(2)
	j.reportWith("waiting in Close")
	require.NoError(t, syscall.Kill(j.pid(1), syscall.SIGUSR1))
	j.reportWith("exited with status 0")
	require.NoError(t, syscall.Kill(j.pid(0), syscall.SIGUSR1))
	j.ends(0)
}

func TestTheRanksHoldTheAuditUnderAnotherLauncher(t *testing.T) {
	t.Parallel()
	mpiexec := testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich")
	assert.Equal(t, leftByThree("mpi"), command(t, mpiexec, "-n", "3", faults(), "leave-messages").ends(0).stderr.String())
	assert.Contains(t, command(t, mpiexec, "-n", "1", faults(), "leave-messages").ends(0).stderr.String(), "1 message was never received")
	j := command(t, mpiexec, "-n", "5", faults(), "two-roots")
	assert.NotZero(t, j.status())
	assert.Equal(t, 1, strings.Count(j.stderr.String(), twoRoots), &j.stderr)
}
