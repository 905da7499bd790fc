package job

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestPlacement(t *testing.T) {
	file := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(file, []byte("a slots=2\nb:1\n"), 0o600))
	for line, want := range map[string]string{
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
	} {
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.Replace(args[i], "FILE", file, 1)
		}
		o, err := parse(args)
		require.NoError(t, err, line)
		l, err := newLayout(o)
		require.NoError(t, err, line)
		byRank, err := l.place()
		require.NoError(t, err, line)
		got := ""
		for _, h := range byRank {
			got += h.Name
		}
		assert.Equal(t, want, got, line)
	}
}

func TestBadCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"-n 2":               "no program is given",
		"x :":                "no program is given",
		"-n 0 x":             `-n "0": want a number from 1`,
		"-n":                 "needs an argument",
		"--frobnicate x":     "unknown flag -frobnicate",
		"--map-by socket x":  "want node or slot",
		"--timeout soon x":   "want seconds",
		"--timeout -1 x":     "want seconds",
		"-x =1 x":            "want NAME",
		"-H -oFoo x":         `starts with "-"`,
		"-H a -f /no/such x": "either --host or --hostfile",
		"-f /no/such x":      "/no/such",
		"--rsh 'ssh x":       "quotes closed",
	} {
		_, err := parse(strings.Fields(line))
		assert.ErrorContains(t, err, want, line)
	}
}

func TestValues(t *testing.T) {
	o, err := parse([]string{"--timeout", "1.5", "--grace", "1m", "--rsh", `ssh -o 'A b' "\"$c" d\ e ''`, "x"})
	require.NoError(t, err)
	assert.Equal(t, 1500*time.Millisecond, o.timeout)
	assert.Equal(t, time.Minute, o.grace)
	assert.Equal(t, []string{"ssh", "-o", "A b", `"$c`, "d e", ""}, o.rsh)
}

func TestBuildTags(t *testing.T) {
	for btl, want := range map[string][]string{"": nil, "self,tcp": nil, "^sm,ucx": nil, "self, ucx": {"ucx"}} {
		assert.Equal(t, want, buildTags(settings.Values{settings.BTL: btl}), btl)
	}
}
