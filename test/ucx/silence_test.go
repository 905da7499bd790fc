//go:build ucx && cgo && linux

package ucx_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// A cuedJob has two ranks that talk once they are told to.
type cuedJob struct {
	*exec.Cmd
	t      *testing.T
	stdout *bufio.Reader
	stderr strings.Builder
	pids   [2]int
}

// startCued starts a job whose ranks are at the two ends of a testenv.VerbsLink, and connected if warm.
func startCued(t *testing.T, linkTimeout string, warm bool) *cuedJob {
	const script = `ulimit -l 1048576; UCX_NET_DEVICES=rxe$((GORUN_RANK + 1)):1 exec setpriv --bounding-set -ipc_lock "$@"` // or root would ignore ulimit -l
	j := &cuedJob{t: t, Cmd: gorun("-n", "2", "--dpu", "off", "sh", "-c", script, "sh", built("links"), fmt.Sprint("-warm=", warm), "-messages=50")}
	// This file shortens UCX's own default of 30 s, so that the tests need not outlast that.
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ucx.conf"), []byte("UCX_UD_TIMEOUT=2s\n"), 0o644))
	j.Env, j.Stderr = append(os.Environ(), "GORUN_LINK_TIMEOUT="+linkTimeout, "UCX_CONFIG_DIR="+dir), &j.stderr
	pipe, err := j.StdoutPipe()
	require.NoError(t, err)
	j.stdout = bufio.NewReader(pipe)
	require.NoError(t, j.Start())
	t.Cleanup(func() { _, _ = j.Process.Kill(), j.Wait() })
	for range j.pids {
		var rank, pid int
		_, err := fmt.Fscanf(j.stdout, "ready %d %d\n", &rank, &pid)
		require.NoError(t, err)
		j.pids[rank] = pid
	}
	return j
}

func (j *cuedJob) signal(rank int, sig syscall.Signal) { _ = syscall.Kill(j.pids[rank], sig) } // ends says why it is gone

func (j *cuedJob) cue() {
	j.signal(0, syscall.SIGUSR1)
	j.signal(1, syscall.SIGUSR1)
}

// ends requires an exit status, and returns the output.
func (j *cuedJob) ends(status int) string {
	j.t.Helper()
	stdout, _ := io.ReadAll(j.stdout)
	_ = j.Wait()
	output := string(stdout) + j.stderr.String()
	assert.Equal(j.t, status, j.ProcessState.ExitCode(), output)
	return output
}

func TestAStoppedRankSurvivesOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	testenv.NewVerbsLink(t)
	// Rank 1 sends to the stopped rank in one job, and has to connect to it first in the other.
	jobs := []*cuedJob{startCued(t, "2s", true), startCued(t, "2s", false)}
	for _, j := range jobs {
		j.signal(0, syscall.SIGSTOP)
		j.cue()
	}
	time.Sleep(9 * time.Second) // longer than a cut could last
	for _, j := range jobs {
		j.signal(0, syscall.SIGCONT)
		assert.Equal(t, "ok\nok\n", j.ends(0))
	}
}

func TestTheLinkTimeoutDecidesOnACutOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	link := testenv.NewVerbsLink(t)
	idle, connecting, patient := startCued(t, "2s", true), startCued(t, "2s", false), startCued(t, "1m", true)
	link.Cut()
	connecting.cue()
	patient.cue()
	for _, j := range []*cuedJob{idle, connecting} {
		assert.Regexp(t, `the link from rank . .* broke: it runs, but has not answered for 2s over UCX`, j.ends(1))
	}
	link.Mend()
	assert.Equal(t, "ok\nok\n", patient.ends(0))
}

func TestRunningOutOfLockedMemoryForVerbsEndsTheJob(t *testing.T) {
	testenv.Verbs(t)
	testenv.NewVerbsLink(t)
	j := startCued(t, "1h", false)
	require.NoError(t, unix.Prlimit(j.pids[1], unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}, nil))
	j.cue()
	output := j.ends(1)
	assert.Contains(t, output, "too little locked memory")
	assert.Less(t, strings.Count(output, "UCX  "), 10, output)
}
