//go:build linux

package launch_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const bufferCap = 16 << 20

var capped = fmt.Sprint("GORUN_BUFFER=", bufferCap)

func TestAFloodAtASleeperStaysUnderTheCap(t *testing.T) {
	t.Parallel()
	for _, transports := range []string{"self,sm", "self,tcp"} {
		for count, words := range map[string]string{"8000": "1024", "100000": "1"} {
			t.Log(&launch(t, "-n", "3", "--btl", transports, faults(), "flood-sleeper", count, words).with(capped).ends(0).oks(3).stderr)
		}
	}
}

func peakMemory(t *testing.T, pid int) (kB int) {
	t.Helper()
	_, rest, _ := strings.Cut(procFile(pid, "status"), "VmHWM:")
	_, err := fmt.Sscan(rest, &kB)
	require.NoError(t, err)
	return kB << 10
}

func TestAFloodAtAStoppedWorkerStaysUnderTheCap(t *testing.T) {
	t.Parallel()
	for _, transports := range []string{"self,sm", "self,tcp"} {
		j := launch(t, "-n", "2", "--btl", transports, "--dpu=local", faults(), "flood-worker").with(capped).ready(2)
		worker := j.find("gorun dpu-worker")
		before := peakMemory(t, worker)
		require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
		j.signal(syscall.SIGUSR1).sees(&j.stdout, "held up", 2)
		require.NoError(t, syscall.Kill(worker, syscall.SIGCONT))
		j.sees(&j.stdout, "drained", 2)
		assert.LessOrEqual(t, peakMemory(t, worker)-before, bufferCap)
		t.Log(&j.signal(syscall.SIGUSR1).ends(0).oks(2).stderr)
	}
}

func TestTenThousandSendsReceivedInReverse(t *testing.T) {
	t.Parallel()
	for _, transports := range []string{"self,sm", "self,tcp"} {
		launch(t, "-n", "2", "--btl", transports, faults(), "reverse-tags").with(capped).ends(0).oks(2)
	}
}

func TestRanksThatFloodEachOtherDoNotDeadlock(t *testing.T) {
	onEachPath(t, func(_ *testing.T, start starter) {
		start("-n", "2", faults(), "flood-each-other").with("GORUN_BUFFER=64KiB", "GORUN_SM_NO_SINGLE_COPY=1").ends(0).oks(2)
	})
}

func TestAStoppedWorkerWithFullSocketsIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", "--btl", "self,tcp", "--dpu=local", faults(), "flood-worker").with("GORUN_LINK_TIMEOUT=2s").ready(2)
	worker := j.find("gorun dpu-worker")
	require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
	j.signal(syscall.SIGUSR1).sees(&j.stdout, "held up", 2)
	time.Sleep(4 * time.Second)
	require.NoError(t, syscall.Kill(worker, syscall.SIGCONT), "stderr:\n%s", &j.stderr)
	j.sees(&j.stdout, "drained", 2).signal(syscall.SIGUSR1).ends(0).oks(2)
}
