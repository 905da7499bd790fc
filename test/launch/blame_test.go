//go:build linux

package launch_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func init() { programs = append(programs, "test/launch/testdata/blame") }

// blame returns the path of the program in which one failure brings on others.
func blame() string { return filepath.Join(bin, "blame") }

// statField returns a field of /proc/PID/stat, counted from the state, or "" if the process is gone.
func statField(pid, n int) string {
	stat := procFile(pid, "stat")
	if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); n < len(fields) {
		return fields[n]
	}
	return ""
}

// withNewsHeldBack calls cause while the agent that started a process is stopped,
// and resumes it once the given ranks, which are on other hosts, have ended.
func (j *job) withNewsHeldBack(pid int, cause func(), ranks ...int) *job {
	j.t.Helper()
	agent, err := strconv.Atoi(statField(pid, 1))
	require.NoError(j.t, err)
	require.NoError(j.t, syscall.Kill(agent, syscall.SIGSTOP))
	require.True(j.t, within(patience, func() bool { return statField(agent, 0) == "T" }))
	cause()
	for _, rank := range ranks {
		require.True(j.t, within(patience, func() bool { return statField(j.pid(rank), 0) == "" }), "rank %d goes on:\n%s", rank, &j.stderr)
	}
	require.NoError(j.t, syscall.Kill(agent, syscall.SIGCONT))
	return j
}

var waysToDie = map[string]int{"panic": 2, "goroutine": 2, "exit": 1, "signal": 137, "abort": 1, "return": 1}

func TestTheRankThatDiedFirstIsNamedThoughItsNewsComesLast(t *testing.T) {
	t.Parallel()
	for how, status := range waysToDie {
		for _, keepGoing := range []bool{false, true} {
			t.Run(fmt.Sprint(how, " ", keepGoing), func(t *testing.T) {
				j := launch(t, "-H", "127.0.0.1:2,127.0.0.2,127.0.0.3", fmt.Sprint("--keep-going=", keepGoing), "--dpu=off", blame(), "die", how).ready(4)
				cue := func() { require.NoError(t, syscall.Kill(j.pid(2), syscall.SIGUSR1)) }
				j.withNewsHeldBack(j.pid(2), cue, 0, 1, 3).ends(status).lastSays("gorun: rank 2 on host")
			})
		}
	}
}

func TestTheRankThatDiedFirstIsNamedOnOneHost(t *testing.T) {
	t.Parallel()
	for how, status := range waysToDie {
		for _, flags := range []string{"--btl=self,sm", "--btl=self,tcp --keep-going"} {
			t.Run(how+flags, func(t *testing.T) {
				j := under(t, strings.Fields(flags)...)("-n", "4", "--dpu=off", blame(), "die", how).ready(4)
				require.NoError(t, syscall.Kill(j.pid(2), syscall.SIGUSR1))
				j.ends(status).lastSays("gorun: rank 2 on host")
			})
		}
	}
}

func TestARankThatPanicsThroughADeferredCloseIsNamed(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "4", blame(), "die", "deferred").ready(4)
	require.NoError(t, syscall.Kill(j.pid(2), syscall.SIGUSR1))
	j.ends(2).lastSays("gorun: rank 2 on host").sees(&j.stderr, "panic: on purpose", 1)
}

func TestAWorkerThatDiedFirstIsNamedThoughItsNewsComesLast(t *testing.T) {
	t.Parallel()
	for _, keepGoing := range []bool{false, true} {
		j := launch(t, "-H", "127.0.0.1,127.0.0.2", fmt.Sprint("--keep-going=", keepGoing), "--dpu=local", blame(), "append").ready(2)
		kill := func() {
			for pid, line := range j.processes() {
				if line == "gorun dpu-worker" && statField(pid, 1) == statField(j.pid(1), 1) {
					require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
				}
			}
		}
		j.withNewsHeldBack(j.pid(1), kill, 0).ends(137).lastSays("the DPU worker on host 127.0.0.2 was killed")
	}
}

// survivorsAre checks that n ranks got through Shrink, and printed these members.
func (j *job) survivorsAre(members string, n int) *job {
	j.t.Helper()
	got := slices.DeleteFunc(j.stdout.lines(), func(line string) bool { return !strings.HasPrefix(line, "survivors") })
	require.Equal(j.t, slices.Repeat([]string{"survivors " + members}, n), got, "stderr:\n%s", &j.stderr)
	return j
}
