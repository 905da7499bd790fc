//go:build linux

package launch_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

var buildWithPMIx = sync.OnceValue(func() error {
	return realjob.Variant{Tags: "pmix"}.Build(filepath.Join(bin, "pmix"), programs...)
})

// withPMIx returns a directory of the test's programs, built with the tag pmix.
func withPMIx(t *testing.T) string {
	t.Helper()
	testenv.Library(t, "pmix", "libpmix-dev")
	require.NoError(t, buildWithPMIx())
	return filepath.Join(bin, "pmix")
}

// A starter runs a program on 3+1+1 ranks.
type starter func(words ...string) *job

func startOn(t *testing.T, h *netns.Host, launcher ...string) starter {
	return func(words ...string) *job { return command(t, slices.Concat(h.Enter(), launcher, words)...) }
}

// checkLauncher runs the programs that dir holds.
func checkLauncher(t *testing.T, start starter, dir string) {
	t.Helper()
	probe, ring := filepath.Join(dir, "probe"), filepath.Join(dir, "ring")
	start(probe, "join", "where", "finish").ends(0).prints(uneven...)
	checkLibrary(t, start, dir)
	start("env", "GORUN_DPU=local", "PATH="+bin+":"+os.Getenv("PATH"), ring).ends(0).prints(ringOfFive...)
	start("env", "GORUN_DPU=local", filepath.Join(dir, "procedures"), "-step=3").ends(0).ranWorkers(5, "apart", 3)
	start(probe, "join", "3:abort=7", "sleep").ends(7)
	assert.Contains(t, start(ring, "fail").ends(1).stderr.String(), "out of luck")
	// The other ranks are in Close, behind a wrapper.
	j := start("sh", "-c", `"$@" && echo succeeded`, "sh", ring, "abort").ends(7)
	assert.NotContains(t, j.stdout.String(), "succeeded")
}

// checkOneRank runs programs that are built without PMIx.
func checkOneRank(t *testing.T, start starter) {
	t.Helper()
	start(ring).ends(0)
	start(ring, "abort").ends(7)
}

func checkRefused(t *testing.T, j *job, advice string) {
	t.Helper()
	assert.NotZero(t, j.status())
	assert.Contains(t, j.prints().stderr.String(), advice)
}

func TestHydra(t *testing.T) {
	t.Parallel()
	mpiexec := testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich")
	t.Run("one host", func(t *testing.T) {
		for _, flags := range [][]string{{"-n", "2"}, {"-pmi-port", "-localhost", "127.0.0.1", "-n", "2"}} {
			j := command(t, slices.Concat([]string{mpiexec}, flags, []string{probe, "join", "where", "finish"})...).ends(0)
			name, _ := os.Hostname()
			j.prints("0/2 0/2 "+name+" false", "1/2 1/2 "+name+" false")
		}
		j := command(t, mpiexec, "-n", "2", probe, "join", "ready", "sleep").ready(2)
		for pid, line := range j.processes() {
			if strings.Contains(line, "hydra_pmi_proxy") {
				require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			}
		}
		assert.NotZero(t, j.status(), "and the orphaned ranks end by themselves")
	})
	t.Run("a bound rank serves others while it computes", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, realjob.Variant{}.Build(dir, "test/launch/testdata/computes"))
		// Nothing preempts the computation, so the job ends only if the rank has a P to spare.
		command(t, mpiexec, "-bind-to", "hwthread", "-n", "2", filepath.Join(dir, "computes")).
			with("GODEBUG=asyncpreemptoff=1", "GOGC=off", "GORUN_BTL=self,tcp").ends(0).prints("1 spare")
	})
	t.Run("three hosts", func(t *testing.T) {
		c := netns.Start(t, "a", "b", "c")
		checkLauncher(t, startOn(t, c.Hosts[0], mpiexec, "-launcher", "ssh", "-launcher-exec", c.Rsh, "-hosts", "a:3,b:1,c:1", "-n", "5"), bin)
	})
}

func TestOpenMPI(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, mpirun string, rshFlags ...string) {
		c := netns.Start(t, "a", "b", "c")
		start := startOn(t, c.Hosts[0], slices.Concat([]string{mpirun, "--allow-run-as-root", "--bind-to", "none"}, rshFlags, []string{c.Rsh, "-H", "a:3,b,c", "-n", "5"})...)
		checkRefused(t, start(probe, "where"), "build it with -tags pmix")
		checkLauncher(t, start, withPMIx(t))
		checkOneRank(t, startOn(t, c.Hosts[0], mpirun, "--allow-run-as-root", "-n", "1"))
	}
	t.Run("4", func(t *testing.T) {
		t.Parallel()
		check(t, testenv.Program(t, "mpirun.openmpi", "openmpi-bin"), "--mca", "plm_rsh_agent")
	})
	t.Run("5", func(t *testing.T) {
		t.Parallel()
		check(t, testenv.Installed(t, "MPI_TEST_OMPI5", "mpirun", "openmpi=5"), "--prtemca", "plm_ssh_agent")
	})
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b", "c")
	conf := c.Slurm(t)
	layout := "SLURM_HOSTFILE=" + write(t, filepath.Join(t.TempDir(), "layout"), "a\na\na\nb\nc\n")
	srun := func(t *testing.T, plugin string) starter {
		return startOn(t, c.Hosts[0], "env", conf, layout, "srun", "--mpi="+plugin, "--distribution=arbitrary", "-n", "5")
	}
	t.Run("none", func(t *testing.T) { checkRefused(t, srun(t, "none")(probe, "where"), "use srun --mpi=pmi2") })
	t.Run("pmi2", func(t *testing.T) {
		checkLauncher(t, srun(t, "pmi2"), bin)
		srun(t, "pmi2")("sh", "-c", `"$@" && echo succeeded`, "sh", probe, "join", "3:abort=7", "finish").ends(7).prints()
	})
	t.Run("pmix", func(t *testing.T) { checkLauncher(t, srun(t, "pmix"), withPMIx(t)) })
	t.Run("one task", func(t *testing.T) {
		checkRefused(t, srun(t, "pmix")(probe, "where"), "build it with -tags pmix")
		for _, plugin := range []string{"pmi2", "pmix"} {
			checkOneRank(t, startOn(t, c.Hosts[0], "env", conf, "srun", "--mpi="+plugin, "-n", "1"))
		}
	})
}
