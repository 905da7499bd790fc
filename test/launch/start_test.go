//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

func TestRanksKnowWhoTheyAre(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", "sh", "-c", "echo $GORUN_RANK $GORUN_SIZE $GORUN_LOCAL_RANK $GORUN_LOCAL_SIZE").ends(0).prints("0 2 0 2", "1 2 1 2")
	assert.Empty(t, j.stderr.String())
	launch(t, "-np", "2", probe, "join", "where", "finish").ends(0).prints("0/2 0/2 localhost false", "1/2 1/2 localhost false")
	command(t, probe, "join", "where", "finish").ends(0).prints("0/1 0/1 localhost false")
	launch(t, "echo", "x").ends(0).prints(slices.Repeat([]string{"x"}, proc.CPUs())...)
}

func TestFlagsBecomeSettings(t *testing.T) {
	t.Parallel()
	show := []string{"-n", "1", "sh", "-c", "echo $GORUN_BTL/$GORUN_DPU/$GORUN_STATS"}
	launch(t, show...).ends(0).prints("//")
	launch(t, append([]string{"--btl", "^sm", "-dpu=off", "--stats"}, show...)...).with("GORUN_BTL=sm").ends(0).prints("^sm/off/1")
}

func TestSeveralPrograms(t *testing.T) {
	t.Parallel()
	const show = "echo $0 $GORUN_RANK $A $B"
	launch(t, "-x", "A=1", "sh", "-c", show, "a", ":", "-n", "2", "-x", "B=2", "sh", "-c", show, "b").ends(0).prints("a 0 1", "b 1 1 2", "b 2 1 2")
	launch(t, "-n", "1", "--", "echo", "a", ":", "b").ends(0).prints("a : b")
}

func TestGOMAXPROCS(t *testing.T) {
	t.Parallel()
	show := []string{"sh", "-c", "[ $GORUN_RANK != 0 ] || echo $GOMAXPROCS"}
	launch(t, append([]string{"-n", "1"}, show...)...).ends(0).prints(fmt.Sprint(proc.CPUs() + 1))
	launch(t, append([]string{"-n", fmt.Sprint(proc.CPUs() + 1)}, show...)...).ends(0).prints("2")
	launch(t, show...).with("GOMAXPROCS=17").ends(0).prints("17")
}

func TestBinding(t *testing.T) {
	t.Parallel()
	cores, err := proc.Cores()
	require.NoError(t, err)
	distinctSets := func(ranks int, flags ...string) int {
		args := slices.Concat(flags, []string{"-n", fmt.Sprint(ranks), "grep", "Cpus_allowed_list", "/proc/self/status"})
		lists := launch(t, args...).ends(0).stdout.lines()
		slices.Sort(lists)
		return len(slices.Compact(lists))
	}
	n := min(len(cores), 4)
	assert.Equal(t, n, distinctSets(n), "each rank has its own share")
	assert.Equal(t, n, distinctSets(n, "--bind-to", "core"), "each rank has its own core")
	assert.Equal(t, 1, distinctSets(n, "--bind-to", "none"))
	assert.Equal(t, 1, distinctSets(runtime.NumCPU()+1), "ranks that cannot be divided evenly stay unbound")
}

func TestBuildsGoPrograms(t *testing.T) {
	t.Parallel()
	launch(t, "-n", "2", "./testdata/probe", "join", "0:where", "finish").ends(0).prints("0/2 0/2 localhost false")

	dir := t.TempDir()
	write(t, filepath.Join(dir, "go.mod"), "module example/app\ngo 1.24\n")
	source := filepath.Join(dir, "main.go")
	for _, word := range []string{"first", "edited"} {
		write(t, source, `package main; import "os"; func main() { os.Stdout.WriteString("`+word+` " + os.Args[1]) }`)
		launch(t, "-n", "1", dir, "arg").ends(0).prints(word + " arg")
	}
	launch(t, "-n", "1", source, "other/input.go").ends(0).prints("edited other/input.go")
	j := launch(t, "-n", "1", "example/app", "arg")
	j.Dir = dir
	j.ends(0).prints("edited arg")

	write(t, source, "package main; func main() { oops }")
	assert.Contains(t, launch(t, dir).ends(1).lastSays("cannot build "+dir).stderr.String(), "undefined: oops")
	write(t, source, "package library")
	launch(t, dir).ends(126).lastSays("not a main package")
}

func TestProgramsThatCannotRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	launch(t, "no-such-program").ends(127).lastSays("cannot run no-such-program on host localhost: not found")
	launch(t, "./no/such/package").ends(127).lastSays("./no/such/package")
	launch(t, "echo", "started", ":", "no-such-program").ends(127).prints()
	launch(t, write(t, filepath.Join(dir, "orphan"), "#!/no/such/shell\n")).ends(127).lastSays("interpreter")
	launch(t, write(t, filepath.Join(dir, "junk"), "junk")).ends(126).lastSays("exec format error")
	require.NoError(t, os.Chmod(filepath.Join(dir, "junk"), 0o600))
	launch(t, filepath.Join(dir, "junk")).ends(126).lastSays("permission denied")
	launch(t, "--wdir", "/no/such/dir", "true").ends(1).lastSays("cannot enter /no/such/dir on host localhost")
}

func TestHelpVersionAndBadFlags(t *testing.T) {
	t.Parallel()
	assert.Contains(t, launch(t, "--help").ends(0).stdout.String(), "--hostfile")
	assert.True(t, strings.HasPrefix(launch(t, "--version").ends(0).stdout.String(), "gorun "))
	launch(t, "--mca", "no_such_key", "1", "true").ends(2).lastSays("mca")
	launch(t).ends(2)
}

func TestDryRunStartsNothing(t *testing.T) {
	t.Parallel()
	j := launch(t, "--dry-run", "--rsh", "false", "-H", "a,me@b:2", "echo", "started").ends(0)
	assert.Equal(t, "0 a\n1 b\n2 b\n", j.stdout.String())
}

func TestTheSecretStaysOutOfSight(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "1", probe, "secret", "ready", "sleep").ready(1)
	secret := j.stdout.lines()[0]
	require.Len(t, secret, 64)
	for pid, line := range j.processes() {
		assert.NotContains(t, line+procFile(pid, "environ"), secret)
	}
	assert.NotEqual(t, secret+"\n", launch(t, "-n", "1", probe, "secret").ends(0).stdout.String())
}

func TestWrappers(t *testing.T) {
	t.Parallel()
	const closeAll = `exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; "$@"; echo after`
	launch(t, "-n", "2", "sh", "-c", closeAll, "sh", probe, "join", "finish").ends(0).prints("after", "after")

	j := launch(t, "-n", "1", "sh", "-c", `"$0" join finish; "$0" join finish`, probe).ends(1)
	assert.Contains(t, j.stderr.String(), "rank 0 has already joined the job")
}

func TestOtherUsersCannotJoin(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	setpriv := testenv.Program(t, "setpriv", "util-linux")
	// The descriptor gets the other user past the test's private directory.
	const asNobody = `exec "$0" --reuid=65534 /proc/self/fd/5 "$2" 5<"$1"`
	j := launch(t, "-n", "1", "sh", "-c", asNobody, setpriv, probe, "secret").ends(1).prints()
	assert.Contains(t, j.stderr.String(), "belongs to user 0")
	launch(t, "-n", "1", "sh", "-c", asNobody, setpriv, probe, "knock").ends(0).prints("admitted: false")
	launch(t, "-n", "1", probe, "knock").ends(0).prints("admitted: true")
}

func TestStats(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", "--stats", "--dpu", "off", probe, "join", "finish").ends(0)
	assert.Equal(t, `gorun: issued by the ranks
  transport  operation  how  operations  bytes
  tcp        append     -    4           200
gorun: executed by the worker in rank 0
  transport  operation  operations  bytes
  tcp        append     2           100
gorun: executed by the worker in rank 1
  transport  operation  operations  bytes
  tcp        append     2           100
`, j.stderr.String())
}
