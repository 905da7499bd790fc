//go:build linux

// Package launch_test runs gorun, and other launchers, with real processes.
package launch_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// patience bounds waits for what must happen. It is long because only a bug makes it run out.
const patience = time.Minute

// The programs that TestMain builds, and their directory.
var (
	bin   = realjob.Dir()
	gorun = filepath.Join(bin, "gorun")
	probe = filepath.Join(bin, "probe")
	ring  = filepath.Join(bin, "ring")
	suite = filepath.Join(bin, "suite")
)

// programs lists the packages that run as ranks.
var programs = []string{"test/launch/testdata/probe", "test/launch/testdata/ring", "test/launch/testdata/faults", "test/launch/testdata/procedures", "test/suite", "examples/wordcount"}

func TestMain(m *testing.M) {
	realjob.Main(m, append(programs, "cmd/godpu", "test/launch/testdata/seen", "test/launch/testdata/crowd", "test/launch/testdata/dense")...)
}

// A job is a launcher's run. All its processes have its own TMPDIR, by which the test finds them.
type job struct {
	*exec.Cmd
	t              *testing.T
	tmp            string
	stdout, stderr buffer
}

// command prepares a launcher's run.
func command(t *testing.T, words ...string) *job {
	t.Helper()
	realjob.Watch(t)
	// Launchers put sockets here, whose names must be short.
	tmp, err := os.MkdirTemp(bin, "")
	require.NoError(t, err)
	j := &job{Cmd: exec.Command(words[0], words[1:]...), t: t, tmp: tmp}
	j.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "GOMAXPROCS=") })
	j.Env = append(j.Env, "TMPDIR="+tmp)
	j.Stdout, j.Stderr, j.WaitDelay = &j.stdout, &j.stderr, 5*time.Second
	t.Cleanup(func() {
		for pid := range j.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return j
}

func launch(t *testing.T, args ...string) *job {
	t.Helper()
	return command(t, append([]string{gorun}, args...)...)
}

func (j *job) with(env ...string) *job {
	j.Env = append(j.Env, env...)
	return j
}

func (j *job) start() *job {
	j.t.Helper()
	require.NoError(j.t, j.Start())
	return j
}

// ends runs the job to its end, and checks its status and that within 5 s nothing is left of it.
func (j *job) ends(status int) *job {
	j.t.Helper()
	require.Equal(j.t, status, j.status(), "stdout:\n%.2000s\nstderr:\n%.2000s", &j.stdout, &j.stderr)
	return j
}

// status is like ends, but returns the status, which is -1 after a signal.
func (j *job) status() int {
	j.t.Helper()
	if j.Process == nil {
		j.start()
	}
	hung := time.AfterFunc(patience, func() { _ = j.Process.Kill() })
	_ = j.Wait()
	require.True(j.t, hung.Stop(), "the job hung:\n%s", &j.stderr)
	require.True(j.t, within(5*time.Second, func() bool { return len(j.processes()) == 0 }), "left behind: %v", j.processes())
	return j.ProcessState.ExitCode()
}

func within(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// sees waits until a stream holds text n times.
func (j *job) sees(b *buffer, text string, n int) *job {
	j.t.Helper()
	require.True(j.t, within(patience, func() bool { return strings.Count(b.String(), text) >= n }),
		"no %d times %q in:\n%s\n%s", n, text, &j.stdout, &j.stderr)
	return j
}

// ready starts the job and waits for n ranks to print "ready".
func (j *job) ready(n int) *job {
	j.t.Helper()
	return j.start().sees(&j.stdout, "ready", n)
}

// pid returns the process that printed "ready RANK PID".
func (j *job) pid(rank int) (pid int) {
	j.t.Helper()
	_, rest, _ := strings.Cut(j.stdout.String(), fmt.Sprintf("ready %d ", rank))
	_, err := fmt.Sscan(rest, &pid)
	require.NoError(j.t, err)
	return pid
}

// processes returns the command lines of the job's living processes.
func (j *job) processes() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && strings.Contains(procFile(pid, "environ"), "TMPDIR="+j.tmp+"\x00") {
			found[pid] = strings.TrimSpace(strings.ReplaceAll(procFile(pid, "cmdline"), "\x00", " "))
		}
	}
	return found
}

// find returns a process of the job whose command line ends with suffix.
func (j *job) find(suffix string) int {
	j.t.Helper()
	for pid, line := range j.processes() {
		if strings.HasSuffix(line, suffix) {
			return pid
		}
	}
	require.FailNow(j.t, "no such process", "%q in %v", suffix, j.processes())
	return 0
}

func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func (j *job) signal(sig syscall.Signal) *job {
	j.t.Helper()
	require.NoError(j.t, j.Process.Signal(sig))
	return j
}

// prints checks the lines of standard output, in any order.
func (j *job) prints(want ...string) *job {
	j.t.Helper()
	assert.ElementsMatch(j.t, want, j.stdout.lines(), "stderr:\n%s", &j.stderr)
	return j
}

// lastSays checks the last line of standard error.
func (j *job) lastSays(want string) *job {
	j.t.Helper()
	lines := j.stderr.lines()
	require.NotEmpty(j.t, lines)
	assert.Contains(j.t, lines[len(lines)-1], want, "stderr:\n%s", &j.stderr)
	return j
}

// A buffer may be read while a process writes to it.
type buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *buffer) lines() []string {
	if text := b.String(); text != "" {
		return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	}
	return nil
}

// write makes an executable file. No fork may happen while it is open, or running it would fail as busy.
func write(t *testing.T, path, text string) string {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}
