//go:build linux

package launch_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// These make the worker the same on any machine. With either, auto starts one.
const oneThread, twoThreads = "GORUN_DPU_THREADS=1", "GORUN_DPU_THREADS=2"

func TestEachHostHasAWorker(t *testing.T) {
	t.Parallel()
	j := launch(t, "-H", "127.0.0.1:2,127.0.0.2", "--dpu=local", probe, "join", "worker", "ready", "sleep").ready(3)
	assert.Equal(t, 3, strings.Count(j.stdout.String(), "true"))
	workers := 0
	for _, line := range j.processes() {
		if line == "gorun dpu-worker" {
			workers++
		}
	}
	assert.Equal(t, 2, workers)
	j.signal(syscall.SIGTERM).ends(143)
	launch(t, "-n", "1", "--dpu", "off", probe, "worker").ends(0).prints("false")
}

func TestAWorkersDeathEndsTheJob(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		j := launch(append([]string{"--keep-going", "--dpu=local"}, wrapped()...)...).ready(3)
		require.NoError(t, syscall.Kill(j.find("gorun dpu-worker"), syscall.SIGKILL))
		j.ends(137).lastSays("the DPU worker on host").lastSays("SIGKILL")
	})
}

func TestAWorkerOutOfReach(t *testing.T) {
	t.Parallel()
	assert.Empty(t, launch(t, "-n", "1", "--btl", "self", probe, "worker").with(twoThreads).ends(0).prints("false").stderr.String())
	launch(t, "-n", "1", "--btl", "self", "--dpu", "local", probe, "worker").ends(1).prints().lastSays("no allowed transport")
}

func TestAutoStartsAWorkerOnlyForASpareCPU(t *testing.T) {
	t.Parallel()
	cpus := proc.CPUs()
	for _, flags := range [][]string{nil, {"--dpu", "auto"}} {
		start := under(t, flags...)
		full := start("-n", fmt.Sprint(cpus), probe, "join", "worker", "ready", "sleep").ready(cpus)
		assert.NotContains(t, full.stdout.String(), "true")
		assert.NotContains(t, fmt.Sprint(full.processes()), "dpu-worker")
		assert.NotContains(t, full.signal(syscall.SIGTERM).ends(143).stderr.String(), "warning")
		start("-n", fmt.Sprint(cpus), probe, "worker").with(oneThread).ends(0).prints(slices.Repeat([]string{"true"}, cpus)...)
		start("-n", "1", probe, "worker").ends(0).prints(fmt.Sprint(cpus > 1))
	}
	launch(t, "-n", "1", "sh", "-c", "echo dpu=$GORUN_DPU").with(oneThread).ends(0).prints("dpu=")
}

func TestStatsListAWorkersThreads(t *testing.T) {
	t.Parallel()
	stats := launch(t, "-H", "127.0.0.1:3,127.0.0.2:2", "--map-by=node", "--dpu=local", "--stats", ring).with(twoThreads).ends(0).stderr.String()
	for _, row := range []string{`127.0.0.1 +0 +\d+% +0`, `127.0.0.1 +1 +\d+% +2,4`, `127.0.0.2 +0 +\d+% +1`, `127.0.0.2 +1 +\d+% +3`} {
		assert.Regexp(t, row+"\n", stats)
	}
	stats = launch(t, "-n", "5", "--dpu=local", "--stats", ring).ends(0).stderr.String()
	assert.Equal(t, min(proc.CPUs(), 5), strings.Count(stats, "%"), stats)
	launch(t, "-n", "1", ring).with("GORUN_DPU_THREADS=all").ends(1).lastSays(`GORUN_DPU_THREADS="all": want a number`)
}
