//go:build linux

package launch_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// squeezed returns text with the spaces that align its columns reduced to one.
func squeezed(text string) (result string) {
	for line := range strings.Lines(text) {
		result += strings.Join(strings.Fields(line), " ") + "\n"
	}
	return result
}

func TestInfo(t *testing.T) {
	t.Parallel()
	says := func(j *job, lines ...string) {
		t.Helper()
		for _, line := range lines {
			assert.Contains(t, squeezed(j.stdout.String()), "\n"+line)
		}
	}
	j := launch(t, "--info").ends(0)
	says(j, "sm host native native native yes", "tcp network emulated emulated emulated yes", "ucx network - - - no: not built", "GORUN_BUFFER 64MiB default")
	says(j, "tcp send eager to 69604, pipeline\n", "tcp put short to 69616, pipeline\n", "tcp get short to 1000, pipeline\n", "sm put put\n")
	says(j, "tcp send, device eager to 69604, staged\n")
	says(launch(t, "--info", "-x", "GORUN_RENDEZVOUS=put").ends(0), "tcp send eager to 69604, put\n")
	for _, s := range settings.All {
		says(j, s.Name+" ")
	}
	says(launch(t, "--info", "--btl", "^sm", "-x", "GORUN_SPIN=2ms", "--dpu", "off").with("GORUN_BUFFER=1G").ends(0),
		"sm host - - - no: excluded by GORUN_BTL=^sm", "GORUN_SPIN 2ms set (default: 1ms)", "GORUN_DPU off set", "GORUN_BUFFER 1G set")
	says(launch(t, "--info", "-x", "GORUN_BUFFER=lots").ends(1).lastSays("want a size"), "GORUN_BUFFER lots invalid")
	says(launch(t, "--info", "-x", "GORUN_TCP_PORTS=x").ends(1).lastSays("range of ports"), `tcp network - - - no: GORUN_TCP_PORTS="x"`)
	says(launch(t, "--info", "--btl", "ucx").with("PATH=/nowhere").ends(1).lastSays("ucx"), "pkg-config finds no UCX here (on Debian: apt-get install libucx-dev")
	launch(t, "--info", "--btl", "self,smoke").ends(1).lastSays(`unknown transport "smoke"`)
}

func TestStatsHaveTrafficByTarget(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		for _, dpu := range []string{"local", "off"} {
			stats := squeezed(launch("--stats", "--dpu", dpu, seen()).ends(0).stderr.String())
			const head = " from rank to rank (operations/bytes)\nfrom\\to 0 1 2\n"
			assert.Contains(t, stats, "atomics"+head+"0 - - 2/40B\n1 2/40B - -\n2 - 2/40B -\n")
			assert.Contains(t, stats, "appends"+head+"0 - 3/48B -\n1 - - 3/48B\n2 3/48B - -\n")
			assert.Contains(t, stats, "scatters"+head+"0 4/32B - -\n1 4/32B - -\n2 4/32B - -\n")
			assert.Regexp(t, `messages from .*\n.*\n0 - \d+/\d+B \d+/1MiB\n`, stats)
		}
	})
}

func TestAMisspeltSettingDrawsOneWarning(t *testing.T) {
	const warning = "warning: GORUN_SPUN is not a setting and has no effect; the nearest is GORUN_SPIN\n"
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		for _, j := range []*job{
			launch(seen()).with("GORUN_SPUN=1", "GORUN_X_OWN=1"),
			launch("-x", "GORUN_SPUN=1", "true", ":", "true"),
			launch("env", "GORUN_SPUN=1", seen()),
			launch(seen(), "misspell"),
		} {
			assert.Equal(t, "gorun: "+warning, j.ends(0).stderr.String(), "%v", j.Args)
		}
	})
	t.Run("alone", func(t *testing.T) {
		assert.Equal(t, "mpi: "+warning, command(t, seen()).with("GORUN_SPUN=1").ends(0).stderr.String())
	})
	t.Run("hydra", func(t *testing.T) {
		mpiexec := testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich")
		assert.Equal(t, "mpi: "+warning, command(t, mpiexec, "-n", "3", seen()).with("GORUN_SPUN=1").ends(0).stderr.String())
	})
}

func TestEachErrorIsPrintedOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		for _, args := range [][]string{{ring, "fail"}, {"--keep-going", ring, "fail"}} {
			said := launch(args...).ends(1).stderr.String()
			assert.Equal(t, 1, strings.Count(said, "out of luck"), said)
		}
		said := launch(seen(), "differ").ends(1).stderr.String()
		assert.Equal(t, []int{1, 1}, []int{strings.Count(said, "error number 0"), strings.Count(said, "error number 1")}, said)
	})
}

// onTerminal gives a job a terminal of 60 columns for its standard error, and starts it. The channel closes with the terminal.
func (j *job) onTerminal() <-chan struct{} {
	j.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Missing(j.t, "a pseudo-terminal", "mount devpts")
	}
	fd := int(master.Fd())
	require.NoError(j.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	require.NoError(j.t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 60}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	require.NoError(j.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(j.t, err)
	defer terminal.Close()
	j.Stderr = terminal
	j.with("TERM=xterm").start()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		defer master.Close()
		_, _ = io.Copy(&j.stderr, master) // it ends with an error
	}()
	return closed
}

// gated writes a script in which "gate" waits until the test calls open.
func gated(t *testing.T, name, script string) (path string, open func()) {
	dir := t.TempDir()
	path = write(t, filepath.Join(dir, name), "#!/bin/sh\ngate() { until [ -e \"$0.open\" ]; do sleep 0.05; done; }\n"+script)
	return path, func() { write(t, path+".open", "") }
}

func checkProgress(t *testing.T, j *job, open func(), text string) {
	t.Helper()
	closed := j.onTerminal()
	j.sees(&j.stderr, text, 1)
	open()
	j.ends(0)
	<-closed
	shown := j.stderr.String()
	assert.True(t, strings.HasSuffix(shown, "\r\x1b[K"), "the line is left empty: %q", shown)
	assert.NotRegexp(t, "\n|[^\r\x1b]{60}", shown, "it stays one line")
}

func TestABuildShowsProgressOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	realGo := testenv.Program(t, "go", "golang")
	build := func(wait string) (*job, func()) {
		slowGo, open := gated(t, "go", "echo some/package >&2; "+wait+`; exec "$REAL_GO" "$@"`)
		j := launch(t, "-n", "1", "./testdata/ring")
		return j.with("PATH="+filepath.Dir(slowGo)+":"+os.Getenv("PATH"), "REAL_GO="+realGo), open
	}
	j, open := build("gate")
	checkProgress(t, j, open, "building ./testdata/ring for linux/")
	assert.Contains(t, j.stderr.String(), ": package 1")
	j, _ = build("sleep 1")
	assert.Empty(t, j.ends(0).stderr.String())
}

func TestUploadsShowProgress(t *testing.T) {
	t.Parallel()
	info, err := os.Stat(gorun)
	require.NoError(t, err)
	// The line stalls at a given byte: within gorun itself, or within the program that follows it.
	for name, stall := range map[string]int64{"gorun": 1 << 20, "ring": info.Size() + 1<<20} {
		// Without a checksum the host cannot take gorun from the file system that it shares.
		rsh, open := gated(t, "rsh", `{ echo 'sha256sum() { :; }'; stdbuf -o0 head -c "$STALL"; gate; cat; } | "$REAL_RSH" "$@"`)
		// The host lacks the program, since its agent is in another directory.
		j := launch(t, "--rsh", rsh, "-H", "far", "/proc/self/cwd/ring")
		j.Dir = bin
		j.with(fmt.Sprint("STALL=", stall), "REAL_RSH="+netns.Loopback(t), "GORUN_CACHE="+t.TempDir())
		checkProgress(t, j, open, "copying "+name+" to far: ")
		assert.Regexp(t, name+` to far: \d+\.\d of \d+\.\d MiB`, j.stderr.String())
	}
}
