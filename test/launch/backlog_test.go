//go:build linux

package launch_test

import (
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

func TestAProcessStoppedBeforeItsFirstConnectionIsWaitedFor(t *testing.T) {
	t.Parallel()
	jobs, stopped := map[string]*job{}, map[string]int{}
	for _, path := range []string{"--btl=self,tcp", "--btl=self,tcp --tls", "--btl=self,sm"} {
		for _, who := range []string{"rank", "worker"} {
			name := who + " " + path
			j := launch(t, append(strings.Fields(path), "-n", "2", "--dpu=local", links, "-append")...).with("GORUN_LINK_TIMEOUT=1s").ready(2)
			jobs[name], stopped[name] = j, j.pid(0)
			if who == "worker" {
				stopped[name] = j.find("gorun dpu-worker")
			}
			require.NoError(t, syscall.Kill(stopped[name], syscall.SIGSTOP))
			j.signal(syscall.SIGUSR1)
		}
	}
	time.Sleep(3 * time.Second)
	for _, pid := range stopped {
		_ = syscall.Kill(pid, syscall.SIGCONT) // a job that has ended says why below
	}
	for name, j := range jobs {
		assert.Zero(t, j.status(), "%s: %s", name, &j.stderr)
	}
}

func TestFullBacklogsAreWaitedOut(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a")
	require.NoError(t, c.Hosts[0].Run("sh", "-c", "echo 2 >/proc/sys/net/core/somaxconn"))
	// All ranks call the agent as they start, and later rank 0, whose queue fills while it is stopped.
	const ranks = 12
	var jobs []*job
	for _, path := range []string{"self,sm", "self,tcp"} {
		j := command(t, append(c.Hosts[0].Enter(), gorun, "-n", "12", "--btl", path, links, "-append")...).with("GORUN_LINK_TIMEOUT=1s").ready(ranks)
		require.NoError(t, syscall.Kill(j.pid(0), syscall.SIGSTOP))
		jobs = append(jobs, j.signal(syscall.SIGUSR1))
	}
	time.Sleep(4 * time.Second)
	for _, j := range jobs {
		_ = syscall.Kill(j.pid(0), syscall.SIGCONT) // a job that has ended says why below
	}
	for _, j := range jobs {
		j.ends(0).oks(ranks)
	}
}

func TestSilentCallersOfAnAgentAreBoundedAndKeepNoRankOut(t *testing.T) {
	t.Parallel()
	// The rank names its agent's socket, and joins the job once it has read a line.
	j := launch(t, "-n", "1", "sh", "-c", `echo "$GORUN_AGENT ready"; read line; exec "$0"`, ring)
	stdin, err := j.StdinPipe()
	require.NoError(t, err)
	address := strings.Fields(j.ready(1).stdout.String())[0]
	var callers []net.Conn
	for range sock.MaxCallers + 1 {
		conn, err := net.Dial("unix", address)
		require.NoError(t, err)
		defer conn.Close()
		callers = append(callers, conn)
	}
	require.NoError(t, callers[0].SetDeadline(time.Now().Add(10*time.Second)))
	_, err = callers[0].Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	stdin.Close()
	j.ends(0)
}
