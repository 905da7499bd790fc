//go:build linux

package launch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

func TestHydrasVariables(t *testing.T) {
	t.Parallel()
	show := []string{"sh", "-c", `printf '%s|%s|%s\n' "$A" "$B" "$C"`}
	launch(t, slices.Concat([]string{"-launcher-exec", netns.Loopback(t), "-hosts", "b", "-env", "A", "-$a b", "-envlist", "C"}, show,
		[]string{":", "-genv", "B", ":"}, show)...).with("C=c").ends(0).prints("-$a b|:|c", "|:|")
}

func TestOpenMPIsParameters(t *testing.T) {
	t.Parallel()
	j := launch(t, "-np", "2", "-mca", "pml", "ob1", "-mca", "btl", "^vader,openib", "--stats", ring).ends(0)
	assert.Regexp(t, `\btcp\b`, j.stderr.String())
	assert.NotRegexp(t, `\bsm\b`, j.stderr.String())
	launch(t, "-H", "127.0.0.1,127.0.0.2", "--mca", "btl_tcp_if_include", "absent0", ring).ends(1).lastSays("absent0")
	launch(t, "-H", "127.0.0.1:4,127.0.0.2:4", "--map-by", "ppr:2:node", "sh", "-c", "echo $GORUN_RANK $GORUN_LOCAL_RANK").
		ends(0).prints("0 0", "1 1", "2 0", "3 1")
	launch(t, "--display-map", ring).ends(2).lastSays("use --dry-run")
}

func TestRanksThatMustShareTheirCPUsAreWarnedOf(t *testing.T) {
	t.Parallel()
	cpu := fmt.Sprint(proc.AllowedCPUs()[0])
	for flags, warns := range map[string]bool{
		"-n 2 --map-by slot:PE=1":                                 true,
		"-n 2 --bind-to hwthread:1":                               true,
		"-n 1 --map-by slot:PE=1":                                 false,
		"-n 2 --map-by slot:PE=1 --bind-to core:overload-allowed": false,
		"-n 2 --map-by slot:PE=1 --bind-to none":                  false,
	} {
		j := command(t, slices.Concat([]string{"taskset", "-c", cpu, gorun, "-H", "localhost:2"}, strings.Fields(flags), []string{"true"})...).ends(0)
		assert.Equal(t, warns, strings.Contains(j.stderr.String(), "host localhost gets 2 ranks, but has room for 1"), flags)
	}
}

// Each host's sysfs describes two of this machine's CPUs in another way.
func TestBindingFollowsEachHostsTopology(t *testing.T) {
	t.Parallel()
	cpus := proc.AllowedCPUs()
	if len(cpus) < 2 {
		testenv.Missing(t, "two CPUs", "use a larger machine")
	}
	first, second := fmt.Sprint(cpus[0]), fmt.Sprint(cpus[1])
	both := first + "," + second
	if cpus[1] == cpus[0]+1 {
		both = first + "-" + second
	}
	c := netns.Start(t, "sockets", "nodes", "threads")
	// The second CPU's socket, node and first sibling.
	for i, place := range [][]string{{"1", "1", second}, {"0", "1", second}, {"0", "0", first}} {
		require.NoError(t, c.Hosts[i].Hide("/sys/devices/system/cpu"))
		for _, cpu := range [][]string{{first, "0", "0", first}, append([]string{second}, place...)} {
			require.NoError(t, c.Hosts[i].Run("sh", append([]string{"-c", `cd /sys/devices/system/cpu && mkdir -p cpu$0/topology cpu$0/node$2 &&
				echo $1 >cpu$0/topology/physical_package_id && echo $3 >cpu$0/topology/thread_siblings_list`}, cpu...)...))
		}
	}
	run := func(flags string) *job {
		return command(t, slices.Concat(c.Hosts[0].Enter(), []string{"taskset", "-c", both, gorun, "--rsh", c.Rsh, "-H", "sockets:2,nodes:2,threads:2", "--report-bindings"},
			strings.Fields(flags), []string{"awk", `/^Cpus_allowed_list/ { print ENVIRON["GORUN_RANK"], $2 }`, "/proc/self/status"})...)
	}
	for flags, want := range map[string][]string{
		"--bind-to socket":                     {first, second, both, both, both, both},
		"--bind-to numa":                       {first, second, first, second, both, both},
		"--bind-to core":                       {first, second, first, second, both, both},
		"--bind-to hwthread":                   {first, second, first, second, first, second},
		"--cpus-per-rank 2 -use-hwthread-cpus": {both, both, both, both, both, both},
	} {
		j := run(flags).ends(0)
		for rank, list := range want {
			assert.Contains(t, j.stdout.lines(), fmt.Sprint(rank, " ", list), flags)
			assert.Regexp(t, fmt.Sprintf(`(?m)^gorun: rank %d on host %s: .*, CPU %s$`, rank, c.Hosts[rank/2].Name, list), j.stderr.String(), flags)
		}
	}
	assert.Contains(t, run("--bind-to socket").ends(0).stderr.lines(), "gorun: rank 2 on host nodes: socket 0, NUMA node 0-1, CPU "+both)
	run("--cpus-per-rank 2").ends(1).prints().lastSays("on host threads: each is to get 2 cores, and gorun may use only 1 there")
}
