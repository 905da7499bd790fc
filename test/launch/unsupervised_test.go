//go:build linux

package launch_test

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

var buildEnding = sync.OnceValue(func() error {
	return realjob.Variant{Tags: "pmix"}.Build(bin, "test/launch/testdata/ending")
})

func endingProgram(t *testing.T) string {
	t.Helper()
	testenv.Library(t, "pmix", "libpmix-dev")
	require.NoError(t, buildEnding())
	return filepath.Join(bin, "ending")
}

// An ending is the arguments of that program, and a pattern for the cause that the failed job prints.
type ending struct{ args, cause string }

// Ranks 0 to 2 share a host, and 3 and 4 have one each.
var (
	deathsAfterInit = []ending{
		{"3 after exit compute", `rank 3\b`},
		{"4 after fatal close", "out of luck"},
		{"0 after panic compute", "panic: out of luck"},
		{"2 after panic-elsewhere close", "panic: out of luck"},
		{"3 after kill close", `rank 3\b|EXIT CODE: 9`},
	}
	// Slurm's PMIx server may end the step itself, and then names the source.
	duringInit           = `ended before or during Init|rank 2\b|source = \[slurm\.pmix\.[0-9.]+:2\]`
	localDeathBeforeInit = ending{"1 before exit close", `1 of the 3 ranks on host a ended before|rank 1\b`}
)

// checkEndings runs the jobs at once, since they spend their time waiting.
func checkEndings(t *testing.T, start starter, endings ...ending) {
	t.Helper()
	var jobs []*job
	for _, e := range endings {
		jobs = append(jobs, start(append([]string{endingProgram(t)}, strings.Fields(e.args)...)...).start())
	}
	for i, j := range jobs {
		assert.NotZero(t, j.status(), endings[i].args)
		assert.Regexp(t, endings[i].cause, j.stderr.String()+j.stdout.String(), endings[i].args)
		assert.NotContains(t, j.stdout.lines(), "closed", endings[i].args)
	}
}

// checkLateRanks has two ranks close their output and wait before Init, and two others wait before Close.
func checkLateRanks(t *testing.T, start starter) {
	t.Helper()
	const quiet = `case $PMI_RANK$PMIX_RANK in 1|3) exec >/dev/null 2>&1; esac; exec "$@"`
	before := start("sh", "-c", quiet, "sh", endingProgram(t), "1,3", "before", "5s", "close").start()
	after := start(endingProgram(t), "0,4", "after", "5s", "close").start()
	before.ends(0).prints(slices.Repeat([]string{"closed"}, 3)...)
	after.ends(0).prints(slices.Repeat([]string{"closed"}, 5)...)
}

// afterRankOne starts the other ranks of its host once rank 1 has ended. If one of them is
// in Init by then, Open MPI 5 kills the job itself, and at times drops its own message.
func afterRankOne(t *testing.T, start starter) starter {
	const wait = `case $PMIX_RANK in
		1) echo $$ >"$0";;
		0|2) until [ -s "$0" ] && [ ! -e "/proc/$(cat "$0")" ]; do sleep 0.05; done
	esac; exec "$@"`
	return func(words ...string) *job {
		return start(append([]string{"sh", "-c", wait, filepath.Join(t.TempDir(), "pid")}, words...)...)
	}
}

// alongside starts a subtest that mostly waits. Unlike t.Parallel, it takes none of the few slots of -parallel.
func alongside(t *testing.T, all *sync.WaitGroup, name string, f func(*testing.T)) {
	all.Go(func() { t.Run(name, f) })
}

func TestSlurmEndsAJobOnlyWhenARankHasDied(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b", "c")
	conf := c.Slurm(t)
	layout := "SLURM_HOSTFILE=" + write(t, filepath.Join(t.TempDir(), "layout"), "a\na\na\nb\nc\n")
	srun := func(t *testing.T, plugin string) starter {
		return startOn(t, c.Hosts[0], "env", conf, layout, "SLURM_PMIX_TIMEOUT=2",
			"srun", "--oversubscribe", "--mpi="+plugin, "--distribution=arbitrary", "-n", "5")
	}
	var all sync.WaitGroup
	if !testing.Short() { // this takes twice as long as Slurm gives a host to start
		alongside(t, &all, "a whole host", func(t *testing.T) {
			checkEndings(t, srun(t, "pmi2"), ending{"3 before exit close", "all ranks on one of the hosts ended"})
		})
	}
	alongside(t, &all, "an abort that cannot reach all ranks", func(t *testing.T) {
		for _, scancel := range []string{"exit 0", "exit 1"} {
			assert.NotZero(t, srun(t, "pmi2")(probe, "join", "3:abort=7", "sleep").with(stubs(t, "scancel", scancel)).status())
		}
	})
	for _, plugin := range []string{"pmi2", "pmix"} {
		alongside(t, &all, plugin, func(t *testing.T) {
			endings := append(slices.Clone(deathsAfterInit), localDeathBeforeInit,
				ending{"1 after exit close", `rank 1\b`},
				ending{"2 during kill close", duringInit},
				ending{"2 during kill-later close", duringInit})
			checkEndings(t, srun(t, plugin), endings...)
			checkLateRanks(t, srun(t, plugin))

			j := srun(t, plugin)("sh", "-c", `[ $SLURM_PROCID = 4 ] && export GORUN_SPIN=long; exec "$@"`, "sh", endingProgram(t), "", "", "", "close")
			assert.NotZero(t, j.status())
			assert.Regexp(t, "rank 4 ends the job: .*GORUN_SPIN", j.stderr.String())
		})
	}
	all.Wait()
}

func TestMpiexecEndsAJobOnlyWhenARankHasDied(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	defer all.Wait()
	alongside(t, &all, "Hydra", func(t *testing.T) {
		mpiexec := testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich")
		for _, flags := range [][]string{{mpiexec, "-n", "3"}, {mpiexec, "-pmi-port", "-localhost", "127.0.0.1", "-n", "3"}} {
			oneHost := func(words ...string) *job { return command(t, slices.Concat(flags, words)...) }
			checkEndings(t, oneHost, ending{"1 after exit close", `rank 1\b`}, ending{"2 after exit compute", `rank 2\b`})
		}
		// Ranks inherit these when srun has started Hydra's proxies, and Slurm's MpiDefault is pmix.
		inStep := func(words ...string) *job {
			return command(t, append([]string{mpiexec, "-n", "3", "env", "SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "PMIX_NAMESPACE=slurm.pmix.7.0"}, words...)...)
		}
		checkEndings(t, inStep, ending{"1 after exit close", `rank 1\b`})
		c := netns.Start(t, "a", "b", "c")
		start := startOn(t, c.Hosts[0], mpiexec, "-launcher", "ssh", "-launcher-exec", c.Rsh, "-hosts", "a:3,b:1,c:1", "-n", "5")
		checkEndings(t, start, append(slices.Clone(deathsAfterInit), localDeathBeforeInit, ending{"3 during exit close", `rank 3\b`})...)
		checkLateRanks(t, start)
	})
	openMPI := func(t *testing.T, mpirun string, rshFlags ...string) {
		c := netns.Start(t, "a", "b", "c")
		start := startOn(t, c.Hosts[0], slices.Concat([]string{mpirun, "--allow-run-as-root", "--bind-to", "none"}, rshFlags, []string{c.Rsh, "-H", "a:3,b,c", "-n", "5"})...)
		checkEndings(t, start, deathsAfterInit[0], ending{"3 before exit close", `rank 3\b`})
		checkEndings(t, afterRankOne(t, start), localDeathBeforeInit)
		checkLateRanks(t, start)
	}
	alongside(t, &all, "Open MPI 4", func(t *testing.T) {
		openMPI(t, testenv.Program(t, "mpirun.openmpi", "openmpi-bin"), "--mca", "plm_rsh_agent")
	})
	alongside(t, &all, "Open MPI 5", func(t *testing.T) {
		openMPI(t, testenv.Installed(t, "MPI_TEST_OMPI5", "mpirun", "openmpi=5"), "--prtemca", "plm_ssh_agent")
	})
}
