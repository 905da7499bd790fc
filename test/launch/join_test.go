//go:build linux

package launch_test

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// A meeting is the address and the secret with which goruns join.
type meeting struct {
	t            *testing.T
	port         int
	host, secret string
}

// meet reserves a port on loopback. A socket that is bound, but does not listen, keeps it from all but a listener.
func meet(t *testing.T) meeting {
	t.Helper()
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	require.NoError(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	require.NoError(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(fd)
	require.NoError(t, err)
	secret := write(t, filepath.Join(t.TempDir(), "secret"), fmt.Sprintf("%32s\n", strings.Repeat("x", 32)+t.Name()))
	require.NoError(t, syscall.Chmod(secret, 0o600))
	return meeting{t, bound.(*unix.SockaddrInet4).Port, "127.0.0.1", secret}
}

func (m meeting) address() string { return net.JoinHostPort(m.host, strconv.Itoa(m.port)) }

func (m meeting) words(node, nodes int, args ...string) []string {
	return append([]string{gorun, "--nnodes", strconv.Itoa(nodes), "--node-rank=" + strconv.Itoa(node), "--coordinator", m.address(), "--secret-file", m.secret}, args...)
}

func (m meeting) node(node, nodes int, args ...string) *job {
	return command(m.t, m.words(node, nodes, args...)...)
}

// all starts every node, the last one first.
func (m meeting) all(nodes int, args ...string) []*job {
	jobs := make([]*job, nodes)
	for node := nodes - 1; node >= 0; node-- {
		jobs[node] = m.node(node, nodes, args...).start()
	}
	return jobs
}

// awaitCalls waits until n goruns are connected to the coordinator.
func (m meeting) awaitCalls(j *job, n int) {
	m.t.Helper()
	established := fmt.Sprintf(" 0100007F:%04X 01 ", m.port)
	require.True(m.t, within(patience, func() bool { return strings.Count(procFile(j.Process.Pid, "net/tcp"), established) >= n }))
}

func allEnd(jobs []*job, status int, why string) {
	for _, j := range jobs {
		j.t.Helper()
		if j.ends(status); why != "" {
			j.lastSays(why)
		}
	}
}

const localPlace = `echo $GORUN_RANK/$GORUN_SIZE $GORUN_LOCAL_RANK/$GORUN_LOCAL_SIZE`

func TestNodesJoin(t *testing.T) {
	t.Parallel()
	m := meet(t)
	for flags, want := range map[string][]string{
		"-N 2":      {"0/6 0/2", "1/6 1/2", "2/6 0/2", "3/6 1/2", "4/6 0/2", "5/6 1/2"},
		"-n 4":      {"0/4 0/2", "1/4 1/2", "2/4 0/1", "3/4 0/1"},
		"-n 1":      {"0/1 0/1"},
		"-N 2 -n 3": {"0/3 0/2", "1/3 1/2", "2/3 0/1"},
	} {
		jobs := m.all(3, append(strings.Fields(flags), "sh", "-c", localPlace)...)
		allEnd(jobs, 0, "")
		jobs[0].prints(want...)
		assert.Empty(t, jobs[1].stdout.String()+jobs[1].stderr.String())
		assert.Equal(t, len(want) < 4, strings.Contains(jobs[0].stderr.String(), "of its 3 nodes"), flags)
	}

	jobs := m.all(2, "-N", "2", ring)
	allEnd(jobs, 0, "")
	jobs[0].prints("0 got [3]", "1 got [0]", "2 got [1]", "3 got [2]")
	jobs = m.all(2, "-N", "1", probe, "join", "where", "finish")
	allEnd(jobs, 0, "")
	assert.Contains(t, jobs[0].stdout.String(), " true\n", "nodes with one name are two hosts")

	script := []string{"-N", "1", "-x", "PASSED", "sh", "-c", `echo $GORUN_RANK $OWN $PASSED $(cat)`}
	jobs = []*job{m.node(0, 2, script...).with("OWN=a", "PASSED=a"), m.node(1, 2, script...).with("OWN=b", "PASSED=b")}
	jobs[0].Stdin, jobs[1].Stdin = strings.NewReader("first"), strings.NewReader("second")
	jobs[1].start()
	allEnd(jobs, 0, "")
	jobs[0].prints("0 a a first", "1 b a")
}

func TestNodesGoOnToTheirNextJob(t *testing.T) {
	t.Parallel()
	m := meet(t)
	var jobs []*job
	for node := range 2 {
		jobs = append(jobs, command(t, append([]string{"sh", "-c", `"$@" 1 && "$@" 2 && "$@" 3`, "sh"}, m.words(node, 2, "-N", "1", "echo")...)...).start())
	}
	allEnd(jobs, 0, "")
	jobs[0].prints("1", "1", "2", "2", "3", "3")
}

func TestJoiningWinsOverAnAllocation(t *testing.T) {
	t.Parallel()
	m := meet(t)
	step := strings.Fields("SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_JOB_NODELIST=127.0.0.[2-3] SLURM_TASKS_PER_NODE=1(x2) SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2")
	var jobs []*job
	for task := range 2 {
		j := launch(t, "--nnodes", "2", "--coordinator", m.address(), "--secret-file", m.secret, "-N", "2", ring)
		jobs = append(jobs, j.with(step...).with(fmt.Sprint("SLURM_PROCID=", task)).start())
	}
	allEnd(jobs, 0, "")
	jobs[0].prints(ringOf(4)...)
	launch(t, "--nnodes", "2", "-n", "3", "--dry-run").with(step...).ends(0).prints("0 node0", "1 node0", "2 node1")
}

func TestEveryNodeHasTheJobsStatus(t *testing.T) {
	t.Parallel()
	m := meet(t)
	allEnd(m.all(3, "-N", "1", probe, "join", "1:exit=7", "sleep"), 7, "rank 1")
	allEnd(m.all(2, "-N", "1", "/no/such/program"), 127, "cannot run /no/such/program")
	allEnd(m.all(2, "-N", "1", "--timeout", "0.3", "--join-timeout", "0", "sleep", "60"), 124, "timed out")
}

func TestTheEndOfOneGorunEndsTheJob(t *testing.T) {
	t.Parallel()
	for _, victim := range []int{0, 1, 2} {
		t.Run(strconv.Itoa(victim), func(t *testing.T) {
			t.Parallel()
			// Node 2 has no rank.
			m, args := meet(t), []string{"-n", "2", probe, "join", "ready", "sleep"}
			jobs := m.all(3, args...)
			jobs[0].sees(&jobs[0].stdout, "ready", 2)
			m.node(1, 3, args...).ends(2).lastSays("has started without this gorun")
			jobs[victim].signal(syscall.SIGTERM)
			allEnd(jobs, 143, "SIGTERM")

			jobs = m.all(3, args...)
			jobs[0].sees(&jobs[0].stdout, "ready", 2)
			jobs[victim].signal(syscall.SIGKILL).ends(-1)
			allEnd(slices.Delete(jobs, victim, victim+1), 1, "gorun: lost ")
		})
	}
}

func TestASignalToAllNodesArrivesOnce(t *testing.T) {
	t.Parallel()
	// A second SIGINT would kill the ranks before they are done.
	jobs := meet(t).all(3, "-N", "1", "--grace", "30", "sh", "-c", `trap 'echo got; sleep 0.5; exit 3' INT; echo ready; sleep 60`)
	jobs[0].sees(&jobs[0].stdout, "ready", 3)
	for _, j := range jobs {
		j.signal(syscall.SIGINT)
	}
	allEnd(jobs, 3, "status 3")
	assert.Equal(t, 3, strings.Count(jobs[0].stdout.String(), "got"))
}

func TestANodeWithoutRanksWaitsForASuspendedJob(t *testing.T) {
	t.Parallel()
	jobs := meet(t).all(2, "-N", "1", "-n", "1", "-x", "GORUN_LINK_TIMEOUT=1s", probe, "join", "ready", "sleep")
	jobs[0].sees(&jobs[0].stdout, "ready", 1).signal(syscall.SIGTSTP)
	time.Sleep(3 * time.Second) // beyond twice the timeout
	jobs[0].signal(syscall.SIGCONT).signal(syscall.SIGTERM)
	allEnd(jobs, 143, "SIGTERM")
}

func TestNodesThatNeverCome(t *testing.T) {
	t.Parallel()
	for _, limits := range [][2]string{{"2", "0"}, {"0", "2"}} {
		t.Run("limits "+limits[0]+limits[1], func(t *testing.T) {
			t.Parallel()
			m, other := meet(t), meet(t)
			first := m.node(0, 4, "--join-timeout", limits[0], "true").start()
			third := m.node(2, 4, "--join-timeout", limits[1], "true").start()
			write(t, other.secret, strings.Repeat("y", 32))
			other.port = m.port
			other.node(1, 4, "true").ends(1).lastSays("has another secret")
			allEnd([]*job{first, third}, 124, "waited 2s in vain (--join-timeout) for node 1, node 3; a caller from 127.0.0.1 had another secret")
		})
	}
	m := meet(t)
	m.node(1, 2, "--timeout", "0.3", "true").ends(124).lastSays("node 0 at " + m.address() + " has not come within 300ms")
}

func TestNodesThatDisagree(t *testing.T) {
	t.Parallel()
	m := meet(t)
	allEnd([]*job{m.node(0, 2, "true").start(), m.node(1, 3, "true").start()}, 2, "disagree on --nnodes")
	allEnd([]*job{m.node(0, 2, "true").with("GORUN_LINK_TIMEOUT=1h").start(), m.node(1, 2, "true").start()}, 2, "disagree on GORUN_LINK_TIMEOUT")
	allEnd([]*job{m.node(0, 2, "echo", "--node-rank", "0").start(), m.node(1, 2, "echo", "--node-rank", "1").start()}, 2, "the command lines of node 0")
	allEnd([]*job{m.node(0, 3, "true").start(), m.node(1, 3, "true").start(), m.node(1, 3, "true").start()}, 2, "two goruns have node rank 1")
}

func TestNodesComeAgain(t *testing.T) {
	t.Parallel()
	m, args := meet(t), []string{"-N", "1", "echo", "ran"}
	jobs := []*job{m.node(0, 3, args...).start(), m.node(1, 3, args...).start()}
	for node, sig := range []syscall.Signal{0: syscall.SIGKILL, 1: syscall.SIGTERM} {
		m.awaitCalls(jobs[1], 1)
		jobs[node].signal(sig).status()
		jobs[node] = m.node(node, 3, args...).start()
	}
	m.awaitCalls(jobs[1], 1)
	stranger, err := net.Dial("tcp", m.address())
	require.NoError(t, err)
	defer stranger.Close()
	allEnd(append(jobs, m.node(2, 3, args...).start()), 0, "")
	jobs[0].prints("ran", "ran", "ran")
}

func TestWhatJoiningRefuses(t *testing.T) {
	t.Parallel()
	m := meet(t)
	launch(t, "--nnodes", "2", "--node-rank", "0", "--coordinator", m.address(), "true").ends(2).lastSays("head -c 32 /dev/urandom")
	m.node(0, 2, "-H", "a,b", "true").ends(2).lastSays("rules out --host")
	command(t, append([]string{"sh", "-c", `ulimit -n 1024; exec "$@"`, "sh"}, m.words(0, 1000, "true")...)...).ends(1).lastSays("needs 2032 open files")
	launch(t, "--nnodes", "1", "-N", "2", "echo", "alone").ends(0).prints("alone", "alone")
	assert.Contains(t, m.node(1, 2, "--info").ends(0).stdout.String(), "joins as node 1 of 2")
}

func TestTorchrunsVariables(t *testing.T) {
	t.Parallel()
	m := meet(t)
	// torchrun's store has MASTER_PORT.
	variables := func(rank int) []string {
		return strings.Fields(fmt.Sprintf("RANK=%d WORLD_SIZE=4 LOCAL_RANK=%d LOCAL_WORLD_SIZE=2 GROUP_RANK=%d GROUP_WORLD_SIZE=2 "+
			"MASTER_ADDR=127.0.0.1 MASTER_PORT=%d TORCHELASTIC_USE_AGENT_STORE=True", rank, rank%2, rank/2, m.port-100))
	}
	workers := func(args ...string) (jobs []*job) {
		for rank := range 4 {
			jobs = append(jobs, launch(t, args...).with(variables(rank)...).with("GORUN_SECRET_FILE="+m.secret).start())
		}
		return jobs
	}
	jobs := workers("sh", "-c", localPlace+" $RANK $LOCAL_RANK")
	allEnd(jobs, 0, "")
	jobs[0].prints("0/4 0/2", "1/4 1/2", "2/4 0/2", "3/4 1/2")
	allEnd(workers(ring, "fail"), 1, "out of luck")

	command(t, ring).with(variables(1)...).ends(1).prints().lastSays(`run "gorun --secret-file FILE ` + ring + `" on every node`)
	command(t, ring).with("PET_NNODES=2").ends(1).lastSays("PET_NNODES=2")
	launch(t, ring).with(variables(1)...).ends(2).lastSays("joining needs a secret")
	for _, independent := range []string{"JOB_COMPLETION_INDEX=3", "RANK=1 WORLD_SIZE=4", "RANK=0 WORLD_SIZE=1 MASTER_ADDR=localhost"} {
		command(t, ring).with(strings.Fields(independent)...).ends(0).prints("0 got [0]")
	}
}

func TestJoiningAcrossHosts(t *testing.T) {
	t.Parallel()
	c, m := netns.Start(t, "a", "b"), meet(t)
	m.host = "a"
	on := func(host, node int, args ...string) *job {
		return command(t, append(c.Hosts[host].Enter(), m.words(node, 2, args...)...)...).with("GORUN_LINK_TIMEOUT=1s").start()
	}
	allEnd([]*job{on(0, 0, "true"), on(1, 0, "true")}, 2, "two goruns have node rank 0, on a and on b")

	require.NoError(t, c.Hosts[1].Run("sh", "-c", "echo a >/proc/sys/kernel/hostname"))
	jobs := []*job{on(0, 0, "-N", "2", ring, "spin"), on(1, 1, "-N", "2", ring, "spin")}
	jobs[0].sees(&jobs[0].stdout, "ready", 4)
	require.NoError(t, c.Cut(c.Hosts[1]))
	jobs[0].ends(1).lastSays("a#1")
	jobs[1].ends(1).lastSays("lost node 0 at a:")
}
