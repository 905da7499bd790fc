//go:build ucx && cgo && linux

package ucx_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

func TestSuite(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		for ranks, worker := range map[string]string{"4": "local", "3": "off", "2": "auto"} {
			stdout, stats := passes(t, "-n", ranks, "--dpu", worker, "--stats", built("suite"))
			assert.Contains(t, stdout, "all cases passed")
			assert.Regexp(t, `ucx +put +native +[1-9]`, stats)
			assert.Regexp(t, `ucx +get +native +[1-9]`, stats)
			assert.Regexp(t, `ucx +atomic +emulated +[1-9]`, stats)
			if worker != "auto" { // under which it depends on the machine who does the work
				assert.Regexp(t, `(?s)executed by the worker.* ucx +append +[1-9].* ucx +scatter +[1-9]`, stats)
				assert.Equal(t, worker == "local", strings.Contains(stats, "worker on "))
			}
			assert.NotRegexp(t, ` (sm|tcp) `, stats)
		}
	})
}

func TestProcedures(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		for placement, where := range map[string]string{"local": "apart", "off": "inside"} {
			stdout, _ := passes(t, "-n", "2", "--dpu", placement, built("procedures"), "-step=2")
			assert.Contains(t, stdout, "all cases passed")
			assert.Regexp(t, `worker `+where+`, \w+, step 2`, stdout)
		}
	})
}

func TestWordcount(t *testing.T) {
	var text strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&text, "w%d the\n", i%700)
	}
	input := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(input, []byte(text.String()), 0o644))
	eachTLS(t, func(t *testing.T) {
		stdout, _ := passes(t, "-n", "3", "--dpu", "local", built("wordcount"), input)
		assert.Contains(t, stdout, "words=400000 distinct=701\n")
	})
}

func TestEachRendezvousProtocol(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		for setting, counted := range map[string]string{"auto": "get", "get": "get", "put": "put", "pipeline": "pipeline"} {
			_, stats := passes(t, "-n", "2", "--dpu", "off", "--stats", "-x", "GORUN_RENDEZVOUS="+setting, built("probe"), "large")
			assert.Regexp(t, `ucx +send +`+counted+` +2 +40000000\n`, stats, setting)
		}
	})
}

func TestPeerFailure(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		stdout, _ := realjob.Run(t, gorun("-n", "2", "--dpu", "off", "--keep-going", built("probe"), "death"), 137)
		assert.Contains(t, stdout, "get: true\nreceive: true\n")
	})
}

func TestAWaitingRankSleeps(t *testing.T) {
	eachTLS(t, func(t *testing.T) { passes(t, "-n", "2", "--dpu", "off", built("probe"), "idle") })
}

func TestGorunAddsTheTag(t *testing.T) {
	stdout, stats := passes(t, "-n", "2", "--dpu", "local", "--stats", "../suite", "appends")
	assert.Contains(t, stdout, "all cases passed")
	assert.Regexp(t, `(?s)worker on .* ucx +append`, stats)
}

func TestAPrebuiltProgramNeedsNoGoForItsWorker(t *testing.T) {
	cmd := gorun("-n", "2", "--dpu", "local", "--stats", built("suite"), "appends")
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PATH=")
	_, stats := realjob.Run(t, cmd, 0)
	assert.Regexp(t, `(?s)worker on .* ucx +append`, stats)
}

func TestWithoutAWorkerThatHasUCX(t *testing.T) {
	// Behind a wrapper gorun does not see the program, and here it has no source to build from.
	wrapped := func(flags ...string) *exec.Cmd {
		cmd := gorun(append(flags, "-n", "2", "env", built("probe"), "nil")...)
		cmd.Dir = t.TempDir()
		return cmd
	}
	_, stderr := realjob.Run(t, wrapped("-x", "GORUN_DPU_THREADS=1"), 0)
	assert.Regexp(t, `lacks UCX: .* is not at hand`, stderr)
	_, stderr = realjob.Run(t, wrapped("--dpu", "local"), 1)
	assert.Contains(t, stderr, "no allowed transport reaches the DPU worker")
}

func TestAProgramWithoutTheTagSaysHowToBuild(t *testing.T) {
	_, stderr := realjob.Run(t, gorun("-n", "2", "--dpu", "off", built("hello")), 1)
	assert.Contains(t, stderr, "build it with cgo and -tags ucx")
}

func buildInitiator(path string, defines ...string) error {
	flags, err := exec.Command("pkg-config", "--cflags", "--libs", "ucx").Output()
	if err != nil {
		return err
	}
	args := append([]string{"-Wall", "-Werror", "-o", path, "testdata/initiator.c"},
		strings.Fields(os.Getenv("CGO_CFLAGS")+" "+os.Getenv("CGO_LDFLAGS")+" "+string(flags))...)
	if out, err := exec.Command("cc", append(args, defines...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func TestForeignInitiator(t *testing.T) {
	require.NoError(t, buildInitiator(built("initiator")))
	eachTLS(t, func(t *testing.T) {
		if os.Getenv("UCX_TLS") == "sm,self" {
			t.Setenv("UCX_MM_ERROR_HANDLING", "y")
		}
		for _, worker := range []string{"local", "off"} {
			stdout, _ := realjob.Run(t, gorun("-n", "1", "--dpu", worker, built("client"), built("initiator")), 0)
			assert.Contains(t, stdout, "appended=1048585 intact=true table=.odd......even..\n", worker)
		}
	})
}

func TestSharedMemoryWithinHostsAndUCXBetween(t *testing.T) {
	stdout, stats := passes(t, "-H", "a:2,b", "--rsh", netns.Loopback(t), "-x", "UCX_TLS", "-x", "UCX_NET_DEVICES",
		"--btl", "self,sm,ucx", "--dpu", "local", "--stats", built("suite"))
	assert.Contains(t, stdout, "all cases passed")
	assert.Regexp(t, `sm +atomic +native +[1-9]`, stats)
	assert.Regexp(t, `ucx +atomic +emulated +[1-9]`, stats)
	assert.Regexp(t, `(?s)worker on b.* ucx +append +[1-9]`, stats)
}
