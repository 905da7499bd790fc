//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

var procedures = filepath.Join(bin, "procedures")

// ranWorkers checks that the program passed, and that n of its ranks had a worker in that place and with that -step.
func (j *job) ranWorkers(n int, where string, step int) *job {
	j.t.Helper()
	out := j.stdout.String()
	assert.Contains(j.t, out, "all cases passed")
	assert.Equal(j.t, n, strings.Count(out, fmt.Sprintf("worker %s, %s, step %d\n", where, runtime.GOARCH, step)), out)
	assert.Contains(j.t, out, "a procedure prints for rank 0\n")
	return j
}

// namesEndless asks for reports until one names the procedure, which it does once that has run for a while.
func (j *job) namesEndless(section string) *job {
	j.t.Helper()
	j.start().sees(&j.stdout, "spinning", 1)
	for asked := 1; !strings.Contains(j.stderr.String(), "has not returned"); asked++ {
		require.Less(j.t, asked, 200, "%s", &j.stderr)
		j.signal(syscall.SIGQUIT).sees(&j.stderr, "rank 1 on host", asked)
	}
	assert.Regexp(j.t, section+`:\n(  .*\n)*  .*procedure "spin" has not returned`, j.stderr.String())
	return j
}

func TestProceduresInEachPlacement(t *testing.T) {
	t.Parallel()
	args := []string{procedures, "-step=7"}
	under(t, "-n", "3", "--dpu=off")(args...).ends(0).ranWorkers(3, "inside", 7)
	under(t, "-n", "3")(args...).with(twoThreads).ends(0).ranWorkers(3, "apart", 7)
	under(t, "-n", "2", "--btl=self,tcp", "--dpu=local")(args...).ends(0).ranWorkers(2, "apart", 7)
	under(t, "-n", "1", "--btl=self")(args...).with(oneThread).ends(0).ranWorkers(1, "inside", 7)
	under(t, "-H", "a:2,b", "--rsh", netns.Loopback(t), "-x", "GORUN_TCP_IF=127.0.0.0/8", "--dpu=local")(args...).ends(0).ranWorkers(3, "apart", 7)
	command(t, args...).ends(0).ranWorkers(1, "inside", 7)
	command(t, args...).with("GORUN_DPU=local", "PATH=").ends(0).ranWorkers(1, "apart", 7)
}

func TestTheWorkerIsWhatAWrapperRan(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	wrapper := write(t, filepath.Join(t.TempDir(), "wrapper"), "#!/bin/sh\necho ran >>\"$1\"\ncd \"$2\" && env MARK=set ./procedures -step=5 \"$3\"\n")
	start := under(t, "-n", "2", "--dpu=local", wrapper, log, bin)
	out := start("-endless=false").ends(0).ranWorkers(2, "apart", 5).stdout.String()
	assert.Contains(t, out, "[worker on localhost] a procedure prints for rank 1\n")
	ran, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Equal(t, "ran\nran\n", string(ran))

	j := start("-endless").start()
	j.sees(&j.stdout, "spinning", 1)
	workers := 0
	for pid := range j.processes() {
		if environ := procFile(pid, "environ"); strings.Contains(environ, "GORUN_WORKER=") {
			workers++
			assert.Contains(t, environ, "MARK=set\x00")
			dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
			assert.Equal(t, bin, dir)
		}
	}
	assert.Equal(t, 1, workers)
	j.signal(syscall.SIGKILL).ends(-1)
}

func TestARunThatNeverCallsInitIsNotRepeated(t *testing.T) {
	t.Parallel()
	usage := launch(t, "-n", "1", "--dpu=local", procedures, "-help").ends(0).stderr.String()
	assert.Equal(t, 1, strings.Count(usage, "Usage of"), usage)
}

func TestRanksInInitDoNotWaitForARankThatNeverCallsIt(t *testing.T) {
	t.Parallel()
	// Rank 1 keeps its host from choosing a worker, and rank 2 is on another.
	start := func(status string, flags ...string) *job {
		return launch(t, slices.Concat(flags, []string{"-H", "127.0.0.1:2,127.0.0.2", "--dpu=local", "sh", "-c",
			`case $GORUN_RANK in 0) exec "$0";; 1) exec sleep 60;; 2) exit $1;; esac`, procedures, status})...)
	}
	start("0").ends(1).lastSays("rank 2").lastSays("without completing Init")
	start("7").ends(7).lastSays("rank 2")
	j := start("7", "--keep-going").start()
	j.sees(&j.stderr, "mpi: Init: exchange addresses: rank 2 failed", 1).signal(syscall.SIGTERM).ends(7)
}

func TestAProgramThatDoesNotReachInitAsTheWorker(t *testing.T) {
	t.Parallel()
	withInput := func(j *job) *job {
		j.Stdin = strings.NewReader("input")
		return j
	}
	const why = "has procedures, so it was started again as the DPU worker"
	j := withInput(launch(t, "-n", "1", "--dpu=local", procedures, "-early=exit")).ends(3).lastSays(why).lastSays("exited with status 3 before it reached Init")
	assert.Contains(t, j.stderr.String(), "[worker on localhost] no input")
	withInput(command(t, procedures, "-early=exit")).with("GORUN_DPU=local").ends(1).lastSays(why).lastSays("exit status 3")

	j = withInput(launch(t, "-n", "1", "--dpu=local", "--grace=1h", procedures, "-early=hang")).start()
	j.sees(&j.stderr, "no input", 1).signal(syscall.SIGQUIT).sees(&j.stderr, "the DPU worker on host localhost:\n  has not called Init", 1)
	j.signal(syscall.SIGTERM).ends(143)

	j = withInput(command(t, procedures, "-early=hang")).with("GORUN_DPU=local").start()
	j.sees(&j.stderr, "no input", 1).signal(syscall.SIGKILL).ends(-1)
}

func TestAWorkerThatClearsItsEnvironmentIsStillTheWorker(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "1", "--dpu=local", procedures, "-early=clearenv")
	j.Stdin = strings.NewReader("input")
	j.ends(0).ranWorkers(1, "apart", 1)
}

func TestAProgramWithALargeEnvironmentAndManyArguments(t *testing.T) {
	t.Parallel()
	files := slices.Repeat([]string{"reads-\xff.fastq"}, 10_000)
	for dpu, where := range map[string]string{"off": "inside", "local": "apart"} {
		j := under(t, "-n", "2", "--dpu", dpu, procedures, "-step=3")(files...)
		j.with("MODULES="+strings.Repeat("m", 100_000)).ends(0).ranWorkers(2, where, 3)
	}
}

func TestOthersSurviveARankThatDiesInAResidentWindow(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--dpu=off"}, {"--dpu=local"}, {"--dpu=local", "--btl=self,tcp"}} {
		for _, in := range []string{"lock", "put"} {
			j := under(t, flags...)("-n", "3", "--keep-going", procedures, "-killed="+in)
			j.ends(137).prints("rank 0 goes on", "rank 1 goes on").lastSays("rank 2 on host localhost was killed")
		}
	}
}

func TestProgramsThatDifferOnOneHost(t *testing.T) {
	t.Parallel()
	two := func(dpu string, second ...string) *job {
		return launch(t, slices.Concat([]string{"--dpu", dpu, "-n", "1", procedures, ":", procedures}, second)...).with(oneThread)
	}
	two("auto", "-step=2").ends(0).ranWorkers(1, "apart", 1).ranWorkers(1, "inside", 2)
	two("local", "-step=2").ends(0).ranWorkers(2, "apart", 1)
	for _, dpu := range []string{"auto", "local", "off"} {
		assert.Regexp(t, `procedure "(echo|other)"`, two(dpu, "-name=other").ends(1).stderr.String(), dpu)
		assert.Regexp(t, `procedure "echo".*types`, two(dpu, "-narrow").ends(1).stderr.String(), dpu)
	}
}

func TestTheLowestRankWithProceduresIsTheWorker(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "3", "--dpu=local", "sh", "-c", `[ $GORUN_RANK = 0 ] && exec "$0" ready sleep; exec "$1" -step=$GORUN_RANK`, probe, procedures).ready(1)
	assert.Equal(t, 2, strings.Count(fmt.Sprint(j.processes()), "procedures -step=1"), "%v", j.processes())
	j.signal(syscall.SIGTERM).ends(143)
}

func TestTheReportNamesAnEndlessProcedure(t *testing.T) {
	t.Parallel()
	for dpu, section := range map[string]string{"off": `rank 1 on host localhost, pid \d+`, "local": "the DPU worker on host localhost", "auto": "the DPU worker on host localhost"} {
		launch(t, "-n", "2", "--dpu", dpu, procedures, "-endless").with(oneThread).namesEndless(section).signal(syscall.SIGTERM).ends(143)
	}
	alone := command(t, procedures, "-endless").with("GORUN_DPU=local").start()
	alone.sees(&alone.stdout, "spinning", 1).signal(syscall.SIGKILL).ends(-1)
}

func TestABadPlacementIsRefusedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	for placement, why := range map[string]string{"card": "HOST:PORT", "card:0": "1 to 65535", "a card:7000": "host"} {
		hosts := write(t, filepath.Join(t.TempDir(), "hosts"), "localhost\nother dpu="+placement+"\n")
		for _, mode := range []string{"--dry-run", "--tag-output"} {
			launch(t, mode, "--dpu", placement, "echo").ends(2).prints().lastSays(why)
			launch(t, mode, "echo").with("GORUN_DPU=" + placement).ends(2).prints().lastSays(why)
			launch(t, mode, "echo", ":", "-x", "GORUN_DPU="+placement, "echo").ends(2).prints().lastSays(why)
			launch(t, mode, "-f", hosts, "echo").ends(2).prints().lastSays("hosts:2: ")
		}
	}
	launch(t, "--dry-run", "-H", "::1", "--dpu", "%h:7000").ends(2).lastSays(`"::1:7000", for host ::1`)
	launch(t, "--dry-run", "-H", "::1", "--dpu", "[%h]:7000").ends(0).prints("0 ::1")
}
