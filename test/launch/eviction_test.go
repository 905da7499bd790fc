//go:build linux

package launch_test

import (
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// reset resets the TCP connections to another host of those processes on a host that match accepts.
func reset(t *testing.T, on, to *netns.Host, match func(pid int) bool) {
	t.Helper()
	out, err := on.Command("ss", "-Htnp", "dst", to.Addr.String()).Output()
	require.NoError(t, err)
	for _, m := range regexp.MustCompile(`(\S+:\d+) +(\S+:\d+) .*pid=(\d+)`).FindAllStringSubmatch(string(out), -1) {
		if pid, _ := strconv.Atoi(m[3]); !match(pid) {
			continue
		}
		killed, err := on.Command("ss", "-HKtn", "src", m[1], "dst", m[2]).Output()
		require.NoError(t, err)
		if len(killed) == 0 {
			testenv.Missing(t, "ss -K", "use a kernel with CONFIG_INET_DIAG_DESTROY")
		}
	}
}

// resetFirstLink resets the connection between ranks 0 and 1, which are on the first two hosts.
func (j *job) resetFirstLink(c *netns.Cluster) *job {
	j.t.Helper()
	reset(j.t, c.Hosts[0], c.Hosts[1], func(pid int) bool { return pid == j.pid(0) })
	return j
}

const brokenLink = `the link from rank [01] on host [ab] to rank [01] on host [ab] broke: \w`

func TestOneEndOfAResetLinkIsEvicted(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b", "c")
	start := func(hosts string, ranks int, args ...string) *job {
		j := under(t, "-H", hosts, "--rsh", c.Rsh, "--dpu=off")(args...).ready(ranks).resetFirstLink(c)
		assert.Regexp(t, brokenLink, j.ends(1).lastSays("the link from").stderr.String())
		return j
	}
	// The ranks on c have lost no link, and wait for rank 1 outside Shrink.
	start("a,b,c:2", 4, "--keep-going", blame(), "shrink").survivorsAre("[0 2 3]", 3).lastSays("rank 1 was evicted")
	start("a,b", 2, "--keep-going", blame(), "shrink").survivorsAre("[0]", 1).lastSays("rank 1 was evicted")
	assert.NotContains(t, start("a,b", 2, blame(), "shrink").stdout.String(), "survivors")
	start("a,b,c:2", 4, blame(), "exit")
	start("a,b,c:2", 4, "--keep-going", blame(), "exit")
}

func TestARankThatIsCutOffIsEvicted(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b")
	j := launch(t, "-H", "a:1,b,a:2", "--map-by=node", "--rsh", c.Rsh, "--dpu=off", "--keep-going", blame(), "shrink").with("GORUN_LINK_TIMEOUT=2s").ready(4)
	require.NoError(t, c.Cut(c.Hosts[1]))
	j.ends(1).lastSays("its host has not answered for 2s")
	assert.Contains(t, j.stderr.String(), "rank 1 was evicted")
	// The first broken link does not tell which end is cut off, so one other rank may go too.
	assert.Regexp(t, `survivors \[0 (2 3|2|3)\]`, j.stdout.String())
}

func TestARankThatLosesALivingWorkerIsEvicted(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b")
	j := launch(t, "-H", "a,b", "--rsh", c.Rsh, "--dpu=local", "--keep-going", blame(), "append", "shrink").ready(2)
	reset(t, c.Hosts[1], c.Hosts[0], func(pid int) bool { return pid != j.pid(1) })
	j.sees(&j.stderr, "rank 0 was evicted", 1).signal(syscall.SIGTERM)
	j.ends(1).lastSays("the link from rank 0 on host a to the DPU worker on host b broke")
	assert.NotContains(t, j.stdout.String(), "survivors")
}

func TestABrokenLinkEndsTheJobUnderOtherLaunchers(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, c *netns.Cluster, launcher ...string) {
		j := startOn(t, c.Hosts[0], launcher...)(blame(), "shrink").ready(2).resetFirstLink(c)
		assert.NotZero(t, j.status())
		assert.Regexp(t, `rank [01] ends the job: peer failed: rank [01]: \w`, j.stderr.String())
		assert.NotContains(t, j.stdout.String(), "survivors")
	}
	t.Run("Hydra", func(t *testing.T) {
		mpiexec := testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich")
		c := netns.Start(t, "a", "b")
		check(t, c, mpiexec, "-launcher", "ssh", "-launcher-exec", c.Rsh, "-hosts", "a,b", "-n", "2")
	})
	t.Run("Slurm", func(t *testing.T) {
		c := netns.Start(t, "a", "b")
		check(t, c, "env", c.Slurm(t), "srun", "--mpi=pmi2", "-N", "2", "-n", "2")
	})
}
