//go:build linux

package launch_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// ignoring prepares a command that starts with the given signals ignored, and no others.
func ignoring(t *testing.T, signals string, words ...string) *job {
	t.Helper()
	return command(t, append([]string{"env", "--default-signal", "--ignore-signal=" + signals}, words...)...)
}

func TestRanksIgnoreWhatAnyCommandWould(t *testing.T) {
	t.Parallel()
	// Like a real login, this one owes nothing to gorun's signals.
	rsh := write(t, filepath.Join(t.TempDir(), "rsh"),
		"#!/bin/sh\nexec env --default-signal --ignore-signal=INT,TTIN "+netns.Loopback(t)+` "$@"`+"\n")
	show := []string{"grep", "SigIgn", "/proc/self/status"}
	for _, signals := range []string{"", "HUP", "INT,QUIT", "HUP,INT,QUIT,TSTP,TTIN,TTOU"} {
		want := ignoring(t, signals, show...).ends(0).stdout.lines()[0]
		ignoring(t, signals, append([]string{gorun, "-H", "localhost,far", "--rsh", rsh}, show...)...).ends(0).prints(want, want)
	}
}

func TestIgnoredSignalsSpareTheJob(t *testing.T) {
	t.Parallel()
	rsh := write(t, filepath.Join(t.TempDir(), "rsh"), `#!/bin/sh
: >"$TMPDIR/calling"
until [ -e "$TMPDIR/answer" ]; do sleep 0.02; done
exec `+netns.Loopback(t)+` "$@"`+"\n")
	j := ignoring(t, "HUP,INT,QUIT,TSTP", gorun, "-H", "localhost,far", "--rsh", rsh, "--grace", "0",
		"sh", "-c", `echo ready; until [ -e "$TMPDIR/end" ]; do sleep 0.02; done; echo done`).start()
	assert.True(t, within(patience, func() bool { found, _ := filepath.Glob(j.tmp + "/calling"); return found != nil }))
	j.signal(syscall.SIGHUP).signal(syscall.SIGINT).signal(syscall.SIGQUIT).signal(syscall.SIGTSTP)
	write(t, j.tmp+"/answer", "")
	j.sees(&j.stdout, "ready", 2)
	j.signal(syscall.SIGHUP).signal(syscall.SIGINT).signal(syscall.SIGTSTP)
	for pid, line := range j.processes() {
		if line == "gorun agent" {
			assert.NoError(t, syscall.Kill(pid, syscall.SIGINT))
			assert.NoError(t, syscall.Kill(pid, syscall.SIGQUIT))
		}
	}
	j.signal(syscall.SIGQUIT).sees(&j.stderr, "on host far", 1)
	write(t, j.tmp+"/end", "")
	j.ends(0).prints("ready", "ready", "done", "done")
}

func TestAJobThatIgnoresSignalsCanBeEnded(t *testing.T) {
	t.Parallel()
	const all = "HUP,INT,QUIT,TERM"
	ignoring(t, all, gorun, "-n", "2", probe, "join", "ready", "sleep").ready(2).signal(syscall.SIGTERM).ends(143)
	ignoring(t, all, gorun, "-n", "2", "--grace", "1h", "sh", "-c", `[ $GORUN_RANK = 0 ] && exit 3; exec sleep 600`).ends(3)
}

func TestAWorkerIgnoresWhatTheJobDoes(t *testing.T) {
	t.Parallel()
	j := ignoring(t, "HUP,INT,QUIT", gorun, "-n", "1", "--dpu", "local", probe, "join", "ready", "sleep").ready(1)
	_, mask, _ := strings.Cut(procFile(j.find("dpu-worker"), "status"), "SigIgn:")
	var ignored uint64
	_, _ = fmt.Sscanf(mask, "%x", &ignored)
	assert.EqualValues(t, 0b111, ignored, "signals 1 to 3")
	j.signal(syscall.SIGTERM).ends(143)
}
