//go:build linux

package launch_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachHostHasAWorker(t *testing.T) {
	t.Parallel()
	j := launch(t, "-H", "127.0.0.1:2,127.0.0.2", probe, "join", "worker", "ready", "sleep").ready(3)
	assert.Equal(t, 3, strings.Count(j.stdout.String(), "true"))
	workers := 0
	for pid, line := range j.processes() {
		if line == "gorun dpu-worker" {
			workers++
			assert.Contains(t, procFile(pid, "environ"), "GOMAXPROCS=2\x00")
		}
	}
	assert.Equal(t, 2, workers)
	j.signal(syscall.SIGTERM).ends(143)
	launch(t, "-n", "1", "--dpu", "off", probe, "worker").ends(0).prints("false")
}

func TestAWorkersDeathEndsTheJob(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		j := launch(append([]string{"--keep-going"}, wrapped()...)...).ready(3)
		require.NoError(t, syscall.Kill(j.find("gorun dpu-worker"), syscall.SIGKILL))
		j.ends(137).lastSays("the DPU worker on host").lastSays("SIGKILL")
	})
}

func TestAWorkerOutOfReach(t *testing.T) {
	t.Parallel()
	launch(t, "-n", "1", "--btl", "self", probe, "worker").ends(0).prints("false").lastSays("continuing with --dpu off")
	launch(t, "-n", "1", "--btl", "self", "--dpu", "local", probe, "worker").ends(1).prints().lastSays("no allowed transport")
}
