//go:build linux

package launch_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSurvivorsOutliveALostHostWhoseWorkerTheyUsed(t *testing.T) {
	t.Parallel()
	// The first process to go decides whether gorun hears of the worker's loss before the host's, or after it.
	for _, workerFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("worker first ", workerFirst), func(t *testing.T) {
			// Rank 0 appends through the second thread of the other host's worker.
			j := launch(t, "-H", "127.0.0.1,127.0.0.2:2", "--dpu=local", "--keep-going", blame(), "append", "shrink").with(twoThreads).ready(3)
			agent, err := strconv.Atoi(statField(j.pid(1), 1))
			require.NoError(t, err)
			require.NoError(t, syscall.Kill(agent, syscall.SIGSTOP))
			require.True(t, within(patience, func() bool { return statField(agent, 0) == "T" }))
			for pid, line := range j.processes() {
				if workerFirst && line == "gorun dpu-worker" && statField(pid, 1) == strconv.Itoa(agent) {
					require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
					require.True(t, within(patience, func() bool { return statField(pid, 0) == "Z" }))
				}
			}
			require.NoError(t, syscall.Kill(agent, syscall.SIGKILL))
			j.ends(1).survivorsAre("[0]", 1).lastSays("lost host 127.0.0.2")
		})
	}
}
