//go:build linux

package launch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

func TestRaceDetector(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "gcc", "gcc")
	// Compiling the library for the detector could take longer than a job may.
	out, err := exec.Command("go", "build", "-race", "../..").CombinedOutput()
	require.NoError(t, err, string(out))
	race := func(args ...string) *job {
		return launch(t, append([]string{"-race", "--rsh", netns.Loopback(t), "-H", "localhost,b:2", "./testdata/debugged"}, args...)...)
	}
	assert.Empty(t, race().with("GORACE=atexit_sleep_ms=0").ends(0).prints("sum 3", "sum 3", "sum 3").stderr.String())
	j := race("racy").with("GORACE=atexit_sleep_ms=0 exitcode=67").ends(67).lastSays("rank 1 on host b")
	assert.Contains(t, j.stderr.String(), "WARNING: DATA RACE")
}

func TestCoverageOfAllHostsComesBack(t *testing.T) {
	t.Parallel()
	source, err := filepath.Abs("testdata/covered")
	require.NoError(t, err)
	dir := t.TempDir()
	j := launch(t, "-cover", "-tags", "casesonly", "--rsh", netns.Loopback(t), "-H", "localhost,b", "--wdir", "/", source).with("GOCOVERDIR=")
	j.Dir = dir
	j.ends(0).prints("0 tagged", "1 tagged")
	report, err := exec.Command("go", "tool", "covdata", "func", "-i", filepath.Join(dir, "covdata")).CombinedOutput()
	require.NoError(t, err, string(report))
	assert.Regexp(t, `first\s+100\.0%\n.*second\s+100\.0%\n.*third\s+0\.0%`, string(report))
	left, _ := filepath.Glob(filepath.Join(j.tmp, "gorun-cover-*"))
	assert.Empty(t, left)

	launch(t, "-cover", source).with("GOCOVERDIR=" + os.DevNull + "/x").ends(1).prints().lastSays("GOCOVERDIR")
}

func TestAWrapperMayDivideTheCoverageDirectory(t *testing.T) {
	t.Parallel()
	j := launch(t, "--rsh", netns.Loopback(t), "-H", "localhost,b", "--wdir", "/", "sh", "-c",
		`[ $GORUN_RANK = 0 ] || mkdir $GOCOVERDIR/1; echo counted >$GOCOVERDIR/$GORUN_RANK/file`).with("GOCOVERDIR=.")
	j.Dir = t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(j.Dir, "0"), 0o755))
	j.ends(0)
	assert.FileExists(t, filepath.Join(j.Dir, "0", "file"))
	assert.FileExists(t, filepath.Join(j.Dir, "1", "file"))
}

func TestBuildFlagsNeedASource(t *testing.T) {
	t.Parallel()
	launch(t, "-race", ring).ends(2).prints().lastSays("-race needs a Go package")
	launch(t, "-tags", "x", "true").ends(2).lastSays("-tags needs a Go package")
}

var buildWithSymbols = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-o", bin+"/", "./testdata/debugged").CombinedOutput()
})

func TestOneRankUnderADebugger(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, commands string, debugger ...string) {
		t.Helper()
		out, err := buildWithSymbols()
		require.NoError(t, err, string(out))
		program := filepath.Join(bin, "debugged")
		j := launch(t, append(append([]string{"--stdin", "1", program, ":"}, debugger...), program, ":", program)...).with("XDG_CONFIG_HOME=" + t.TempDir())
		j.Stdin = strings.NewReader(commands)
		said := j.ends(0).stdout.String()
		assert.Regexp(t, `(?s)main\.step.*main\.main\.func1`, said)
		assert.Equal(t, 3, strings.Count(said, "sum 3"), said)
	}
	t.Run("gdb", func(t *testing.T) {
		t.Parallel()
		check(t, "tbreak main.step\nrun\nbt\ncontinue\n", testenv.Program(t, "gdb", "gdb"), "-q", "-nx", "--args")
	})
	t.Run("dlv", func(t *testing.T) {
		t.Parallel()
		dlv := testenv.Installed(t, "MPI_TEST_DELVE", "dlv", "delve")
		check(t, "break main.step\ncontinue\nbt\ncontinue\nexit\n", dlv, "exec", "--allow-non-terminal-interactive")
	})
}
