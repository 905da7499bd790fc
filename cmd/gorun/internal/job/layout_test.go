package job

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
