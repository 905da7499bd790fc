//go:build linux

package launch_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// descriptors maps the paths in /proc of the job's open files to what they lead to.
func (j *job) descriptors() map[string]string {
	found := map[string]string{}
	for pid := range j.processes() {
		paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, path := range paths {
			found[path], _ = os.Readlink(path)
		}
	}
	return found
}

// ringSockets returns the names of the shared-memory listeners that this job's processes hold, and no others.
func (j *job) ringSockets() (names []string) {
	own := map[string]bool{}
	for _, target := range j.descriptors() {
		own[target] = true
	}
	const listening = "00010000"
	for line := range strings.Lines(procFile(j.Process.Pid, "net/unix")) {
		if f := strings.Fields(line); len(f) == 8 && f[3] == listening && own["socket:["+f[6]+"]"] && strings.HasPrefix(f[7], "@gorun-sm-") {
			names = append(names, f[7])
		}
	}
	return names
}

func TestStrangersOnTheSharedMemorySockets(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", "--dpu=local", faults(), "exercise-on-cue").with(twoThreads).ready(2)
	sockets := j.ringSockets()
	require.Len(t, sockets, 4, "two ranks and a worker's two threads")
	for _, name := range sockets {
		// The last has the form of rank 1's hello, with a proof that is not this job's.
		for _, words := range []string{"", "GET / HTTP/1.0\r\n\r\n", "\x01\x00\x00\x00\x01\x00\x00\x00" + strings.Repeat("x", 32)} {
			conn, err := net.Dial("unix", name)
			require.NoError(t, err)
			defer conn.Close()
			if words != "" {
				require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
				_, err = conn.Write([]byte(words))
				require.NoError(t, err)
				n, err := conn.Read(make([]byte, 1))
				require.Zero(t, n)
				require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
			}
		}
	}
	j.signal(syscall.SIGUSR1).ends(0).oks(2)
}

func TestSocketsAndSegmentsAreClosedToOtherUsers(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	j := launch(t, "-n", "2", "--dpu=local", faults(), "flood-worker").ready(2)
	sockets := j.ringSockets()
	require.NotEmpty(t, sockets)
	for _, name := range sockets {
		command(t, faults(), "knock", name).unprivileged().ends(0).prints("EOF")
	}
	segments := 0
	for path, target := range j.descriptors() {
		if strings.HasPrefix(target, "/memfd:") {
			segments++
			command(t, faults(), "open", path).unprivileged().ends(0).prints("open " + path + ": permission denied")
		}
	}
	assert.Positive(t, segments)
	j.signal(syscall.SIGTERM).ends(143)
}
