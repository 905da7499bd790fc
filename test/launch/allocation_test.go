//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// ranksOn returns what --dry-run prints for ranks on the given hosts.
func ranksOn(hosts string) (lines []string) {
	for rank, host := range strings.Fields(hosts) {
		lines = append(lines, fmt.Sprint(rank, " ", host))
	}
	return lines
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "hosts"), text)
}

func TestHostsComeFromTheAllocation(t *testing.T) {
	t.Parallel()
	rsh := netns.Loopback(t)
	const perSlot = "a\na\na\nb\nc\n"
	for system, env := range map[string][]string{
		"PBS":         {"PBS_JOBID=17.server", "PBS_NODEFILE=" + fileWith(t, perSlot)},
		"LSF":         {"LSB_JOBID=17", "LSB_MCPU_HOSTS=a 3 b 1 c 1 "},
		"LSF's file":  {"LSB_JOBID=17", "LSB_DJOB_HOSTFILE=" + fileWith(t, perSlot)},
		"Grid Engine": {"NSLOTS=5", "PE_HOSTFILE=" + fileWith(t, "a 3 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\nc 1 all.q@c 0,1\n")},
		"Open MPI 4":  {"OMPI_MCA_orte_set_default_slots=1", "OMPI_MCA_orte_default_hostfile=" + fileWith(t, "a slots=3\nb\nc\n")},
		"Open MPI 5":  {"PRTE_MCA_prte_set_default_slots=3", "PRTE_MCA_prte_default_hostfile=" + fileWith(t, "a\nb slots=1\nc slots=1\n")},
		"Intel MPI":   {"I_MPI_PERHOST=1", "I_MPI_HYDRA_HOST_FILE=" + fileWith(t, "a:3\nb\nc\n")},
		"Hydra":       {"HYDRA_HOST_FILE=" + fileWith(t, "a:3\nb\nc\n")},
	} {
		t.Run(system, func(t *testing.T) {
			t.Parallel()
			assert.Empty(t, launch(t, "--rsh", rsh, probe, "join", "where", "finish").with(env...).ends(0).prints(uneven...).stderr.String())
		})
	}
}

func TestAJobThatDoesNotMatchItsAllocation(t *testing.T) {
	t.Parallel()
	lsf := "LSB_MCPU_HOSTS=localhost 2"
	launch(t, "-n", "3", "true").with(lsf).ends(0).lastSays("3 ranks, but the allocation in LSB_MCPU_HOSTS has room for 2")
	launch(t, "--dry-run").with("SLURM_JOB_NODELIST=a,b", "SLURM_TASKS_PER_NODE=2(x2)", "SLURM_NTASKS=1").
		ends(0).prints("0 a").lastSays("SLURM_NTASKS=1 leaves 3 slots")

	launch(t, "echo", "ran").with("PBS_JOBID=17").ends(2).prints().lastSays("PBS_NODEFILE is not")
	launch(t, "-H", "localhost", "echo", "ran").with("PBS_JOBID=17").ends(0).prints("ran")

	j := launch(t, gorun, "echo", "ran").with(lsf).ends(2).prints()
	assert.Contains(t, j.stderr.String(), "one of 2 processes (GORUN_SIZE)")
	launch(t, gorun, "-H", "localhost", "echo", "ran").with(lsf).ends(0).prints("ran", "ran")
	launch(t, "-n", "1", gorun, "echo", "ran").with(lsf).ends(0).prints("ran", "ran")
}

func TestHostListsOfOtherSystems(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"node[01-02]:1\n":           "node01 node02",
		"head slots=0\nb slots=2\n": "b b",
		"a\nb\nb\nb\n":              "a b b b",
		"a 1 b 2\n":                 "a b b",
		"a 2 all.q@a UNDEFINED\n":   "a a",
	} {
		launch(t, "--dry-run", "-f", fileWith(t, text)).ends(0).prints(ranksOn(want)...)
	}
	launch(t, "--dry-run", "-H", "n[08-09,11],m:2").ends(0).prints(ranksOn("n08 n09 n11 m m")...)
	launch(t, "--dry-run", "-H", "n[1-999999999]").ends(2).lastSays("more than 65536 hosts")
	launch(t, "--rsh", netns.Loopback(t), "-f", fileWith(t, "a\nb\na\nb\n"), probe, "join", "where", "finish").
		ends(0).prints("0/4 0/2 a true", "1/4 0/2 b true", "2/4 1/2 a true", "3/4 1/2 b true")
}

func TestThisMachineNeedsNoSSH(t *testing.T) {
	t.Parallel()
	a := netns.Start(t, "a", "b").Hosts[0]
	dir := t.TempDir()
	write(t, filepath.Join(dir, "ssh"), "#!/bin/sh\necho 'Permission denied (publickey).' >&2; exit 255\n")
	require.NoError(t, a.Run("sh", "-c", `printf '127.0.1.1 a.example.org\n%s fast\n' "$0" >>/etc/hosts`, a.Addr.String()))
	onA := func(args ...string) *job {
		return command(t, slices.Concat(a.Enter(), []string{gorun}, args)...).with("PATH=" + dir + ":" + os.Getenv("PATH"))
	}
	onA("-H", a.Addr.String(), "echo", "ran").ends(0).prints("ran")
	onA("-H", "fast,a.example.org,"+a.Addr.String(), probe, "join", "where", "finish").
		ends(0).prints("0/3 0/3 fast false", "1/3 1/3 fast false", "2/3 2/3 fast false")
	onA("-H", "fast,b", "true").ends(1).lastSays("host b: Permission denied")
	onA("-H", "root@fast", "true").ends(1).lastSays("Permission denied")
}

func TestPlacementInRealSlurmAllocations(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "n1", "n2", "n3")
	conf := c.Slurm(t)
	inside := func(t *testing.T, line string) *job {
		return command(t, slices.Concat(c.Hosts[0].Enter(), []string{"env", conf}, strings.Fields(line), []string{gorun, "--dry-run"})...)
	}
	for _, run := range []struct{ line, want string }{
		{"salloc -N2 -n4", "n1 n1 n2 n2"},
		{"salloc -N3 -n5", "n1 n1 n2 n2 n3"},
		{"salloc -N2 --exclusive -c3", "n1 n1 n2 n2"},
		{"salloc -N2", strings.Repeat("n1 ", 8) + strings.Repeat("n2 ", 8)},
		{"salloc -N2 -n4 srun -N1 -n1 -w n2", "n2"},
	} {
		inside(t, run.line).ends(0).prints(ranksOn(run.want)...)
	}
	j := inside(t, "srun -N2").ends(2).prints()
	assert.Contains(t, j.stderr.String(), "one of 2 processes (SLURM_STEP_NUM_TASKS)")

	script := testenv.Program(t, "script", "bsdutils")
	j = command(t, slices.Concat(c.Hosts[0].Enter(), []string{"env", conf, script, "-qec",
		"salloc -Q -N2 -c4 srun -N1 -n1 --pty " + gorun + " --dry-run", os.DevNull})...).ends(0)
	assert.Contains(t, strings.ReplaceAll(j.stdout.String(), "\r", ""), strings.Join(ranksOn("n1 n1 n2 n2"), "\n"))

	// sbatch --wait would poll only every few seconds.
	out := filepath.Join(t.TempDir(), "out")
	submit := c.Hosts[0].Command("env", conf, "sbatch", "-N2", "--ntasks-per-node=2", "-o", out, "--wrap", gorun+" --dry-run; echo status $?")
	require.NoError(t, submit.Run())
	var text []byte
	require.True(t, within(patience, func() bool { text, _ = os.ReadFile(out); return strings.Contains(string(text), "status") }))
	assert.Equal(t, strings.Join(ranksOn("n1 n1 n2 n2"), "\n")+"\nstatus 0\n", string(text))
}
