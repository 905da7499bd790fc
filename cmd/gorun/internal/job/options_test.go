package job

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestBadCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"-n 2":               "no program is given",
		"x :":                "no program is given",
		"-n 0 x":             `-n "0": want a number from 1`,
		"-n":                 "needs an argument",
		"--frobnicate x":     "unknown flag -frobnicate",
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

func TestProgramsMustAgreeOnTheFlagsOfTheWholeJob(t *testing.T) {
	for line, want := range map[string]string{
		"-H a -N 1 x : -H b -ppn 4 y":                     `-N applies to all programs, so it cannot be both "1" and "4"`,
		"-pernode x : y : --map-by ppr:2:node z":          "-N applies",
		"--map-by slot:PE=4 x : --bind-to core:2 y":       "-cpus-per-rank applies",
		"--bind-to share x : -bind-to-core y":             "-bind-to applies",
		"--btl self,sm x : --btl self,tcp y":              "-btl applies",
		"-N 1 -N 2 x : -npernode 2 y":                     "",
		"-n 1 -x A -wd a -H a x : -n 2 -x B -wd b -H b y": "",
		"-tags a -envlist A x : -tags b -envlist B y":     "",
	} {
		if _, err := parse(strings.Fields(line)); want == "" {
			assert.NoError(t, err, line)
		} else {
			assert.ErrorContains(t, err, want, line)
		}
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
