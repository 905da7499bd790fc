package compare

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

var brief = Options{Rounds: 1, Time: time.Millisecond, Timeout: time.Minute}

func needOpenMPI(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("compiles and starts programs")
	}
	testenv.Program(t, "mpirun", "openmpi-bin")
	testenv.Program(t, "mpicc", "libopenmpi-dev")
	realjob.Watch(t)
}

func TestTwinRunsEveryCase(t *testing.T) {
	needOpenMPI(t)
	s := newSession(t, brief)
	require.NoError(t, s.buildPeers(t.Context()))
	require.Len(t, s.peers, 1, "%s", s.notes)
	p := s.peers[0]
	for _, r := range allRows() {
		if r.setting != shm || r.name == "threads:64" || r.size > 0 && !slices.Contains([]int{2, 1 << 17}, r.size) {
			continue
		}
		for _, spec := range r.theirs {
			words := append(p.command(p.tunings(r)[0], r.kind, nil), "0.001", "60")
			s.way(p.String(), "", r, words).entry(spec)
		}
	}
	s.runRounds(t.Context(), nil)
	require.NotEmpty(t, s.ways)
	for _, w := range s.ways {
		for _, e := range w.entries {
			if assert.Len(t, e.results, 1, "%s: %#v", e.spec, e.failures) {
				assert.Positive(t, e.results[0].Ops*e.results[0].Seconds+e.results[0].Resident, e.spec)
			}
		}
	}
}

// compared runs the whole command, and returns the cells of its tables by their rows' first two.
func compared(t *testing.T, o Options) map[string][]string {
	t.Helper()
	var out strings.Builder
	err := Run(t.Context(), o, &out, newSession(t, o).progress.log)
	require.NoError(t, err, out.String())
	require.NotContains(t, out.String(), "### Notes")
	rows := map[string][]string{}
	for line := range strings.Lines(out.String()) {
		if cells := strings.Split(line, "|"); len(cells) > 3 {
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			rows[cells[1]+" "+cells[2]] = cells[3:]
		}
	}
	return rows
}

func TestCompareOnOneHost(t *testing.T) {
	needOpenMPI(t)
	o := brief
	o.Cases, o.Settings, o.Plots = []string{"pingpong:1", "pingpong:4096", "scatter-local"}, []string{"shm"}, t.TempDir()
	rows := compared(t, o)
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;0.80×;(yes|\*\*no\*\*);`, strings.Join(rows["pingpong:4096 shm"], ";"))
	assert.Regexp(t, `^local;[\d.]+ M/s;[\d.]+ %;[\d.]+ %;`, strings.Join(rows["scatter shm"], ";"))
	assert.NotEqual(t, "0 %", rows["scatter shm"][3], "the worker's process is found")
	plot, err := os.ReadFile(filepath.Join(o.Plots, "pingpong-shm-bandwidth.svg"))
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(string(plot), "stroke-width:1.5")/2, "each contestant has a line and its sample in the legend")
}

func TestCompareAcrossHosts(t *testing.T) {
	needOpenMPI(t)
	netns.Start(t, "probe")
	if _, err := pickCPUs(); err != nil {
		testenv.Missing(t, "two cores", "use a larger machine")
	}
	o := brief
	o.Cases, o.Settings = []string{"put", "append-remote"}, []string{"tcp"}
	rows := compared(t, o)
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;1.10×;`, strings.Join(rows["put tcp"], ";"))
	assert.Regexp(t, `^remote;[\d.]+ M/s;`, strings.Join(rows["append tcp"], ";"))
	assert.NotEqual(t, "0 %", rows["append tcp"][3], "godpu's CPU time is counted")
}
