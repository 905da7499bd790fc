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
	defer s.stopJobs()
	for _, r := range allRows() {
		oneHost := r.setting == shm || r.setting == mixed || r.setting == shm8 && !strings.HasSuffix(r.name, "MiB")
		if !oneHost || r.group == cgGroup || r.name == "threads:64" || r.size > 0 && !slices.Contains([]int{2, 1 << 17}, r.size) {
			continue
		}
		r.setting = shm
		for _, spec := range r.theirs {
			e := s.way(p.String(), "", r, p.command(p.tunings(r)[0], r, nil)).entry(spec)
			result, ok := s.turn(t.Context(), e, time.Millisecond)
			require.True(t, ok, "%s: %#v", spec, e.failures)
			assert.Positive(t, result.Ops*result.Seconds+result.Resident, spec)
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
	o.Cases, o.Settings, o.Plots = []string{"pingpong:1", "pingpong:4096", "scatter-local", "histogram", "hashtable", "cg"}, []string{"shm"}, t.TempDir()
	rows := compared(t, o)
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;Open MPI .*, btl sm;[\d.]+;`, strings.Join(rows["pingpong:4096 shm"], ";"))
	assert.Regexp(t, `^local;[\d.]+ M/s;[\d.]+ %;[\d.]+ .?s;[\d.]+ %;`, strings.Join(rows["scatter shm"], ";"))
	assert.NotEqual(t, "0 %", rows["scatter shm"][4], "the worker's process is found")
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;`, strings.Join(rows["histogram shm"], ";"))
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;`, strings.Join(rows["hashtable shm"], ";"))
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;Open MPI `, strings.Join(rows["cg shm"], ";"))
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
	o.Cases, o.Settings = []string{"put", "append-remote", "resident", "mixed", "alltoallv:64KiB"}, []string{"tcp", "mixed", "2+2"}
	rows := compared(t, o)
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;Open MPI `, strings.Join(rows["put tcp"], ";"))
	assert.Regexp(t, `×;Open MPI `, strings.Join(rows["pingpong mixed"], ";"))
	assert.Regexp(t, `×;Open MPI .*, yield;`, strings.Join(rows["alltoallv:64KiB 2+2"], ";"))
	assert.Regexp(t, `×;ours on shm;`, strings.Join(rows["pingpong-own mixed"], ";"))
	assert.Regexp(t, `^remote;[\d.]+ M/s;`, strings.Join(rows["append tcp"], ";"))
	assert.NotContains(t, []string{"0 %", "–"}, rows["append tcp"][4], "godpu's CPU time is counted")
	assert.NotEqual(t, "0 %", rows["resident tcp"][5], "so is that of its job's process")
	assert.Regexp(t, `^[\d.]+ .?s;[\d.]+ .?s;[\d.]+×;[\d.]+ ./s;[\d.]+ ./s;[\d.]+ %;`, strings.Join(rows["resident tcp"], ";"))
}

func TestWeLoadThePeersUCX(t *testing.T) {
	needOpenMPI(t)
	testenv.Library(t, "ucx", "libucx-dev")
	s := newSession(t, brief)
	s.programs = map[program]outcome[string]{}
	if prefix := os.Getenv("MPI_TEST_OMPI5"); prefix != "" {
		s.Prefixes, s.Peers = []string{prefix}, []string{"ompi5"}
	}
	rows, err := selectRows([]string{"pingpong"}, []string{"ucx"})
	require.NoError(t, err)
	lines, err := s.plan(t.Context(), rows)
	require.NoError(t, err)
	require.Len(t, lines, 1, "%s", s.notes)
	assert.Regexp(t, `^ucx 1\.\d+`, lines[0].where())

	words := lines[0].ours.way.words
	ours, err := ucxLoadedBy(t.Context(), words[len(words)-1])
	require.NoError(t, err)
	assert.Equal(t, s.peers[0].ucx, ours)
}

func TestGobenchAsItsOwnWorker(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles and starts programs")
	}
	realjob.Watch(t)
	s := newSession(t, brief)
	s.programs = map[program]outcome[string]{}
	l, err := s.planLine(t.Context(), row{setting: shm, placement: workerLocal, ours: "hashtable:14"})
	require.NoError(t, err)
	defer s.stopJobs()
	result, ok := s.turn(t.Context(), l.ours, time.Millisecond)
	require.True(t, ok, "%#v", l.ours.failures)
	assert.EqualValues(t, 1, result.Workers)
	assert.Positive(t, result.WorkerCPU)
}
