//go:build ucx && cgo && linux

package ucx_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// suiteOverVerbs runs cases of the suite on two ranks, and returns the job's counters.
func suiteOverVerbs(t *testing.T, worker string, cases ...string) string {
	before := testenv.VerbsPackets(t)
	stdout, stats := passes(t, slices.Concat([]string{"-n", "2", "--dpu", worker, "--stats", built("suite")}, cases)...)
	assert.Contains(t, stdout, "all cases passed")
	assert.NotRegexp(t, ` (sm|tcp) `, stats)
	assert.Greater(t, testenv.VerbsPackets(t), before+100)
	return stats
}

func TestTheSuiteOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	stats := suiteOverVerbs(t, "off")
	assert.Regexp(t, `ucx +put +native +[1-9]`, stats)
	assert.Regexp(t, `ucx +get +native +[1-9]`, stats)
}

func TestARemoteWorkerOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte("a secret for tests, of at least 32 bytes\n"), 0o600))
	t.Setenv("GORUN_DPU_SECRET_FILE", secret)
	godpu := exec.Command(built("godpu"), "--listen", "127.0.0.1:0", "--threads", "1")
	pipe, err := godpu.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, godpu.Start())
	t.Cleanup(func() { _, _ = godpu.Process.Kill(), godpu.Wait() })
	log := bufio.NewReader(pipe)
	var address []string
	for address == nil {
		line, err := log.ReadString('\n')
		require.NoError(t, err)
		address = regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(line)
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	stats := suiteOverVerbs(t, address[1], "appends", "full", "range", "queue")
	assert.Regexp(t, `executed by the worker on .*\n(.*\n)* +ucx +append`, stats)
}
