package job

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

func TestMain(m *testing.M) {
	realjob.LeaveAllocation()
	m.Run()
}

// placement returns the names of the ranks' hosts, run together. FILE in the line stands for a file with the given text.
func placement(t *testing.T, line, text string) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	args := strings.Fields("--dry-run " + line)
	for i := range args {
		args[i] = strings.Replace(args[i], "FILE", file, 1)
	}
	o, err := parse(args)
	require.NoError(t, err, line)
	l, err := newLayout(o)
	if err != nil {
		return "", err
	}
	byRank, err := l.place()
	got := ""
	for _, h := range byRank {
		got += h.Name
	}
	return got, err
}

func checkPlacements(t *testing.T, file string, table map[string]string) {
	t.Helper()
	for line, want := range table {
		got, err := placement(t, line, file)
		require.NoError(t, err, line)
		assert.Equal(t, want, got, line)
	}
}

func TestPlacement(t *testing.T) {
	checkPlacements(t, "a slots=2\nb:1\n", map[string]string{
		"-H a,b,a x":                                      "aab",
		"-H a,b:2 x":                                      "abb",
		"-hosts a -hosts b x":                             "ab",
		"--host=a:2,b:2 -np 3 x":                          "aab",
		"-H a:2,b:2 --map-by node x":                      "abab",
		"-H a,b:5 -N 2 x":                                 "aabb",
		"-ppn 2 -n 5 -H a,b x":                            "aabba",
		"-f FILE x":                                       "aab",
		"-machinefile FILE -n 4 x -n 9":                   "aaba",
		"--hostfile FILE x : -n 3 y":                      "aaba",
		"-H a:2 x : -H b,a y : -H c -n 2 z":               "aabacc",
		"-H a,b -n 1 x : -H c y : z":                      "acb",
		"--oversubscribe --allow-run-as-root -H a -n 2 x": "aa",
	})
}

func TestPlacementWithALineForEachSlot(t *testing.T) {
	checkPlacements(t, "a\nb\na\na\nc\n", map[string]string{
		"-f FILE x":                    "abaac",
		"-f FILE -n 3 x":               "aba",
		"-f FILE -n 7 x":               "abaacab",
		"-f FILE -n 3 --map-by node x": "abc",
		"-f FILE --map-by node x":      "abcaa",
		"-f FILE -N 2 x":               "aabbcc",
		"-f FILE -n 2 x : -n 3 y":      "abaac",
	})
	checkPlacements(t, "head slots=0\nb:1\n", map[string]string{"-f FILE -n 2 x": "bb", "-f FILE -N 3 x": "bbb"})
}

func TestProgramsWithTheSameHostsShareTheirSlots(t *testing.T) {
	checkPlacements(t, "a:2\nb:2\nc:2\n", map[string]string{
		"-f FILE -n 2 x : -f FILE -n 3 y":               "aabbc",
		"-f FILE -n 1 --map-by node x : -f FILE -n 2 y": "abc",
		"-H a,b -n 1 x : -H a,b -n 1 y":                 "ab",
		"-H a,b x : -H a,b y":                           "abab",
		"-H c x : -H a,b -n 1 y : -H a,b -n 1 z":        "cab",
		"-H a:2 x : -H a,b y":                           "aaab",
	})
}

func TestMaxSlotsHoldAndCrowdNoOtherHost(t *testing.T) {
	checkPlacements(t, "a slots=auto max_slots=1\nb:1\n", map[string]string{"-f FILE x": "ab"})
	const file = "a max_slots=2\nb:2\n"
	checkPlacements(t, file, map[string]string{"-f FILE -N 2 x": "aabb", "-f FILE -N 4 -n 5 x": "aabbb"})
	for line, want := range map[string]string{
		"-f FILE -N 4 x":          "-N 4 exceeds max_slots=2 of host a",
		"-f FILE -n 2 x : -H a y": "host a would get 3 ranks in all: max_slots allows 2",
	} {
		_, err := placement(t, line, file)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestPlacementInAnAllocation(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "7")
	t.Setenv("SLURM_JOB_NODELIST", "a,b,c")
	t.Setenv("SLURM_TASKS_PER_NODE", "2(x2),1")
	t.Setenv("SLURM_NTASKS", "5")
	checkPlacements(t, "d:2", map[string]string{
		"x":                    "aabbc",
		"-n 3 x":               "aab",
		"-n 7 x":               "aabbcaa",
		"-N 1 x":               "abc",
		"-N 3 x":               "aaabbbccc",
		"-N 1 -n 2 x":          "ab",
		"--map-by node x":      "abcab",
		"x : y":                "aa",
		"-n 1 x : -n 3 y":      "aabb",
		"-n 3 x : -H d -n 2 y": "aabdd",
		"-H c,d x : -n 2 y":    "cdc",
		"-f FILE x":            "dd",
	})
	t.Setenv("SLURM_NTASKS", "3")
	checkPlacements(t, "", map[string]string{"x": "aab", "-n 5 x": "aabbc"})

	t.Setenv("SLURM_JOB_NODELIST", "a[")
	checkPlacements(t, "", map[string]string{"-H d x": "d"})
	_, err := placement(t, "x", "")
	assert.ErrorContains(t, err, "SLURM_JOB_NODELIST")
}

func TestProgramsMustAgreeOnAHostsLogin(t *testing.T) {
	_, err := placement(t, "-H me@a x : -H you@a y", "")
	assert.EqualError(t, err, "host a is listed both with user=me and with user=you")
}
