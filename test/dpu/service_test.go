//go:build linux

package dpu_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// offloaded lists the suite's cases that involve the worker.
var offloaded = []string{"mixed-atomics", "appends", "full", "range", "unprompted", "queue"}

func runSuite(t *testing.T, before []string, flags ...string) *process {
	t.Helper()
	return start(t, before, slices.Concat([]string{gorun}, flags, []string{suite}, offloaded)...)
}

func TestJobsShareAServiceAndLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, godpu, "127.0.0.1")
	idle := s.descriptors()
	endless := start(t, nil, gorun, "-n", "2", "--dpu", s.address, appender).says("ready", 2)
	first, second := runSuite(t, nil, "-n", "2", "--dpu", s.address, "--stats"), runSuite(t, nil, "-n", "3", "--dpu", s.address)
	assert.Regexp(t, `executed by the worker on .*\n(.*\n)* +tcp +append`, first.passes().String())
	second.passes()
	s.says("job freed", 2)

	status := start(t, nil, godpu, "--status", s.address).ends(0).String()
	assert.Regexp(t, `^jobs: 1\njob 1: 2 ranks(.*\n)+  holds regions: 2\n(.*\n)*  executed append over tcp`, status)
	assert.Regexp(t, `\n  thread 0: \d+% busy, serves local ranks 0\n  thread 1: \d+% busy, serves local ranks 1\n`, status)
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", s.processes()[1]))
	require.NoError(t, err)
	assert.NotContains(t, string(maps), "memfd")

	endless.signal(syscall.SIGKILL)
	s.says("job freed", 3)
	assert.Eventually(t, func() bool { return s.descriptors() == idle }, patience, 5*time.Millisecond)
	s.signal(syscall.SIGTERM).ends(0).says("msg=stopped", 1)
}

func TestAWorkersEndFailsItsJobsWithinFiveSeconds(t *testing.T) {
	t.Parallel()
	for sig, status := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 0} {
		s := serve(t, nil, godpu, "127.0.0.1", "--drain", "0s")
		// Without gorun, it is the calls themselves that have to fail.
		alone := env("GORUN_DPU=" + s.address)
		jobs := []*process{
			start(t, alone, appender).says("ready", 1), start(t, alone, appender, "wait").says("ready", 1),
			start(t, nil, gorun, "-n", "2", "--dpu", s.address, appender, "wait").says("ready", 2),
		}
		s.signal(sig)
		deadline := time.Now().Add(5 * time.Second)
		for _, job := range jobs {
			job.saysWithin(time.Until(deadline), "the DPU worker at "+s.address, 1)
		}
		for _, job := range jobs {
			job.ends(1)
		}
		s.ends(status)
	}
}

func TestGorunSaysWhatIsWrongWithAnAddress(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, godpu, "127.0.0.1")
	other := filepath.Join(t.TempDir(), "other")
	run := func(before []string, flags ...string) *process {
		return start(t, before, slices.Concat([]string{gorun, "-n", "1"}, flags, []string{appender})...).ends(1)
	}
	start(t, nil, gorun, "--dpu", "lcoal", appender).ends(2).says("want auto, local, off or the HOST:PORT", 1)
	run(nil, "--dpu", s.address, "--btl", "self,sm").says("no allowed transport reaches the DPU worker", 1)
	run(env("GORUN_DPU_SECRET_FILE="+other), "--dpu", s.address).says("no such file", 1)
	require.NoError(t, os.WriteFile(other, []byte(strings.Repeat("other", 8)), 0o600))
	run(env("GORUN_DPU_SECRET_FILE="+other), "--dpu", s.address).says("another secret", 1)
}

func TestMpitestTakesAnAddress(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, godpu, "127.0.0.1")
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		w, err := osc.Allocate[int](ctx, world, 3)
		if err != nil {
			return err
		}
		err = errors.Join(w.Append(ctx, []int{world.Rank()}, 2), w.Fence(ctx))
		if world.Rank() == 2 {
			assert.ElementsMatch(t, []int{0, 1, 2}, w.Appended())
		}
		return errors.Join(err, w.Close(ctx))
	}, mpitest.DPU(s.address), mpitest.Setting("GORUN_DPU_SECRET_FILE", secret))
	s.says("ranks=3", 1).says("job freed", 1)
}

func TestWithoutALauncherARankStartsGodpu(t *testing.T) {
	t.Parallel()
	start(t, env("GORUN_DPU=local", "PATH="+bin), suite, "appends").passes()
	start(t, env("GORUN_DPU=local", "PATH="+t.TempDir()), suite).ends(1).says("a local DPU worker needs godpu", 1)
}

func TestUnderHydra(t *testing.T) {
	t.Parallel()
	mpiexec := testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich")
	s := serve(t, nil, godpu, "127.0.0.1")
	for _, placement := range []string{s.address, "local"} {
		before := env("GORUN_DPU="+placement, "GORUN_DPU_THREADS=2", "PATH="+bin+":"+os.Getenv("PATH"))
		start(t, before, mpiexec, "-n", "3", suite, "appends", "queue").passes()
	}
	assert.Equal(t, 1, strings.Count(s.says("job freed", 1).String(), "job started"), "one worker serves the host")
}

func TestTheOverlapExample(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, godpu, "127.0.0.1")
	for _, placement := range []string{"local", "off", s.address} {
		start(t, nil, gorun, "-n", "2", "--dpu", placement, overlap, "-mib", "8").ends(0).says("8 MiB arrived while it found", 2)
	}
}
