//go:build linux

// Package dpu_test runs jobs against godpu, with real processes.
package dpu_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// patience bounds waits for what must happen. It is long because only a bug makes it run out.
const patience = time.Minute

// The programs that TestMain builds, their directory, and the secret's file.
var (
	bin      = realjob.Dir()
	gorun    = filepath.Join(bin, "gorun")
	godpu    = filepath.Join(bin, "godpu")
	suite    = filepath.Join(bin, "suite")
	appender = filepath.Join(bin, "appender")
	unruly   = filepath.Join(bin, "unruly")
	overlap  = filepath.Join(bin, "overlap")
	secret   = filepath.Join(bin, "secret")
)

func TestMain(m *testing.M) {
	if err := os.WriteFile(secret, []byte("a secret for tests, of at least 32 bytes\n"), 0o600); err != nil {
		panic(err)
	}
	realjob.Main(m, "cmd/godpu", "test/suite", "test/dpu/testdata/appender", "test/dpu/testdata/unruly", "examples/overlap")
}

// A process is a running command, with both its streams in one.
type process struct {
	t   *testing.T
	cmd *exec.Cmd
	// exited is closed once the process has been waited for.
	exited chan struct{}

	mu  sync.Mutex
	out bytes.Buffer
}

// start runs a command behind the given words, which may enter a host or set the environment.
func start(t *testing.T, before []string, words ...string) *process {
	t.Helper()
	realjob.Watch(t)
	words = slices.Concat(before, words)
	p := &process{t: t, cmd: exec.Command(words[0], words[1:]...), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), "GORUN_DPU_SECRET_FILE="+secret)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = p, p, 5*time.Second
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		<-p.exited
	})
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(b)
}

func (p *process) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

func (p *process) signal(sig syscall.Signal) *process {
	_ = p.cmd.Process.Signal(sig) // it may have ended
	return p
}

// says waits until the output holds text n times.
func (p *process) says(text string, n int) *process {
	p.t.Helper()
	return p.saysWithin(patience, text, n)
}

func (p *process) saysWithin(limit time.Duration, text string, n int) *process {
	p.t.Helper()
	for deadline, last := time.Now().Add(limit), false; strings.Count(p.String(), text) < n; {
		require.False(p.t, last || time.Now().After(deadline), "no %d times %q in:\n%s", n, text, p)
		select {
		case <-p.exited:
			last = true
		case <-time.After(5 * time.Millisecond):
		}
	}
	return p
}

func (p *process) ends(status int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		require.FailNow(p.t, "it hangs", "%v:\n%s", p.cmd.Args, p)
	}
	require.Equal(p.t, status, p.cmd.ProcessState.ExitCode(), "%v:\n%s", p.cmd.Args, p)
	return p
}

func (p *process) passes() *process {
	p.t.Helper()
	return p.ends(0).says("all cases passed", 1)
}

// A service is a running godpu.
type service struct {
	*process
	address string
}

// serve starts a godpu, with two threads for each job, on a free port of an IP address.
func serve(t *testing.T, before []string, program, ip string, flags ...string) service {
	t.Helper()
	p := start(t, before, append([]string{program, "--listen", ip + ":0", "--threads", "2"}, flags...)...).says("version=", 1)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("godpu's log:\n%s", p)
		}
	})
	return service{p, regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(p.String())[1]}
}

// descriptors counts what the service has open.
func (s service) descriptors() int {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.cmd.Process.Pid))
	require.NoError(s.t, err)
	return len(entries)
}

func env(pairs ...string) []string { return append([]string{"env"}, pairs...) }
