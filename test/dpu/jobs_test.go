//go:build linux

package dpu_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// card starts a godpu that allows programs, and has a cache of its own.
func card(t *testing.T, flags ...string) service {
	t.Helper()
	return serve(t, env("WHERE=card", "GORUN_CACHE="+t.TempDir(), "TMPDIR="+t.TempDir()), godpu, "127.0.0.1", append(flags, "--allow-programs")...)
}

// run starts the unruly program under gorun.
func (s service) run(args ...string) *process {
	s.t.Helper()
	return start(s.t, nil, append([]string{gorun, "-n", "2", "--dpu", s.address, unruly}, args...)...)
}

// alone starts it as a rank that is its own launcher, with the shortest link timeout that a busy machine allows.
func (s service) alone(args ...string) *process {
	s.t.Helper()
	return start(s.t, env("GORUN_DPU="+s.address, "GORUN_LINK_TIMEOUT=2s"), append([]string{unruly}, args...)...)
}

// waiting returns a job that has its worker, and a function that lets it finish.
func waiting(t *testing.T, launch func(...string) *process) (job *process, finish func()) {
	t.Helper()
	cue := filepath.Join(t.TempDir(), "cue")
	job = launch("behave", "-cue", cue).says("ready", 1)
	return job, func() {
		t.Helper()
		require.NoError(t, os.WriteFile(cue, nil, 0o600))
		job.ends(0).says("done", 1)
	}
}

// processes lists the service's descendants, parents first. With one job, those are its keeper and then its worker.
func (s service) processes() []int { return proc.Descendants(s.cmd.Process.Pid) }

func allEnd(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		assert.Eventually(t, func() bool {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return err != nil || strings.Contains(string(stat), ") Z ")
		}, patience, 5*time.Millisecond, "process %d", pid)
	}
}

func TestAProgramIsSentOnceAndRunsAsTheServiceWould(t *testing.T) {
	t.Parallel()
	s := card(t)
	start(t, env("WHERE=host", "GORUN_DPU="+s.address), unruly, "look", "$(a b)", "caf\xe9").ends(0)
	s.run("look").ends(0)
	log := s.says("outcome=finished", 2).String()
	assert.Equal(t, 1, strings.Count(log, "program received"))
	assert.Contains(t, log, `args=[\"look\" \"$(a b)\" \"caf\\xe9\"]`)
	assert.Regexp(t, `dir=\S+/godpu-job-\d+ input=0,<nil> where=card`, log)
	assert.Regexp(t, `msg="job freed" job=2 name=unruly outcome=finished seconds=\S+ cpu_seconds=[0-9.]*[1-9]\S* peak_memory_bytes=\d{7,}\n`, log)
}

func TestManyHostsSendOneProgramAtOnce(t *testing.T) {
	t.Parallel()
	s := card(t, "--max-jobs", "6", "--memory", "256MiB")
	var jobs []*process
	for range 6 {
		jobs = append(jobs, start(t, env("GORUN_DPU="+s.address), unruly, "behave"))
	}
	for _, job := range jobs {
		job.ends(0).says("done", 1)
	}
}

func TestProgramsHaveToBeAllowed(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, godpu, "127.0.0.1")
	s.run("behave").ends(1).says("started without --allow-programs", 1)
	assert.NotContains(t, s.says("job freed", 1).String(), "program received")
}

func TestAJobThatGoesWrongHarmsNoOther(t *testing.T) {
	t.Parallel()
	s := card(t, "--memory", "256MiB", "--os-threads", "100")
	_, finish := waiting(t, s.run)
	for mode, wants := range map[string][]string{
		"crash":   {"the job's process exited with status 2", "    panic: an unruly goroutine"},
		"exit":    {"before mpi.Init, the job's process exited with status 3", "    open table.txt: no such file"},
		"hoard":   {`ended for using \d+\.\d MiB of memory, where godpu's --memory allows 256.0 MiB`},
		"threads": {`ended for having \d+ threads, where godpu's --os-threads allows 100`},
		"window":  {"209715200", "150994944"},
	} {
		for _, job := range []*process{s.run(mode), start(t, env("GORUN_DPU="+s.address), unruly, mode)} {
			for _, want := range wants {
				assert.Regexp(t, want, job.ends(1).String())
			}
		}
	}
	s.says(`line="panic: an unruly goroutine"`, 2)
	finish()
}

func TestGarbageDoesNotCountAgainstAJob(t *testing.T) {
	t.Parallel()
	s := card(t, "--memory", "256MiB")
	s.run("litter").ends(0)
	start(t, env("GORUN_DPU="+s.address), unruly, "litter-beside-window").ends(0)
}

func TestMappedFilesDoNotCountAgainstAJob(t *testing.T) {
	t.Parallel()
	card(t, "--memory", "256MiB").run("map").ends(0)
}

func TestAProgramHasToReachInit(t *testing.T) {
	t.Parallel()
	// The wait is longer than the job's link timeout.
	s := card(t, "--start-timeout", "3s")
	s.alone("dawdle").ends(1).says("did not reach mpi.Init within godpu's --start-timeout of 3s", 1)
	s.says("job freed", 1)
	assert.Empty(t, s.processes())
}

func TestAPlaceIsFreeAsSoonAsItsJobHasEnded(t *testing.T) {
	t.Parallel()
	s := card(t, "--max-jobs", "1")
	_, finish := waiting(t, s.run)
	s.run("behave").ends(1).says("as many jobs as its --max-jobs allows, which is 1", 1)
	finish()
	s.run("behave").ends(0)
}

func TestNothingOutlivesItsJob(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(s service, job *process){
		"the launcher is killed": func(s service, job *process) {
			job.signal(syscall.SIGKILL)
			s.says("outcome=abandoned", 1)
		},
		"godpu is killed": func(s service, job *process) {
			s.signal(syscall.SIGKILL)
			job.ends(1)
		},
		"godpu is killed while the job's processes are stopped": func(s service, job *process) {
			signalAll(s.t, s.processes(), syscall.SIGSTOP)
			s.signal(syscall.SIGKILL)
			job.ends(1)
		},
		"the worker is killed": func(s service, job *process) {
			signalAll(s.t, s.processes()[1:2], syscall.SIGKILL)
			job.ends(1).says("the job's process was killed by SIGKILL", 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := card(t)
			job := start(t, env("GORUN_DPU="+s.address), unruly, "spin")
			scratch := regexp.MustCompile(`spinning in ([^"]+)`).FindStringSubmatch(s.says("spinning in", 1).String())[1]
			require.DirExists(t, scratch)
			pids := s.processes()
			require.Len(t, pids, 3, "the keeper, the worker and the orphan")
			end(s, job)
			allEnd(t, pids)
			assert.NoDirExists(t, scratch)
		})
	}
}

func TestALocalWorkerInAnEndlessLoopDoesNotOutliveItsRank(t *testing.T) {
	t.Parallel()
	rank := start(t, env("GORUN_DPU=local"), unruly, "loop").says("spinning", 1)
	worker := proc.Descendants(rank.cmd.Process.Pid)
	require.Len(t, worker, 1)
	rank.signal(syscall.SIGKILL)
	allEnd(t, worker)
}

func TestAWorkerDoesNotOutliveItsKeeper(t *testing.T) {
	t.Parallel()
	s := card(t)
	job := start(t, nil, gorun, "-n", "2", "--dpu", s.address, appender, "wait").says("ready", 2)
	pids := s.processes()
	signalAll(t, pids[:1], syscall.SIGKILL)
	job.ends(1).says("lost its keeper, which was killed by SIGKILL", 1)
	allEnd(t, pids)
}

func signalAll(t *testing.T, pids []int, sig syscall.Signal) {
	t.Helper()
	for _, pid := range pids {
		require.NoError(t, syscall.Kill(pid, sig))
	}
}
