package compare

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

func newSession(t *testing.T, o Options) *session {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })
	return &session{Options: o, progress: newProgress(log, false), dir: t.TempDir()}
}

func TestSelectRows(t *testing.T) {
	names := func(cases, settings string) (picked []string) {
		rows, err := selectRows(strings.Fields(cases), strings.Fields(settings))
		require.NoError(t, err)
		for _, r := range rows {
			picked = append(picked, r.name+" "+string(r.setting))
		}
		return picked
	}
	assert.Equal(t, []string{"pingpong shm", "pingpong tcp", "pingpong ucx"}, names("pingpong", ""))
	assert.Equal(t, []string{"append-remote tcp", "put:4096 tcp"}, names("put:4096 append-remote", "tcp"))
	assert.Len(t, names("", ""), 24+6+10)
	assert.Len(t, names("sweeps", "shm"), 4*25)

	for want, o := range map[string]Options{
		`unknown case "pong"`:    {Cases: []string{"pong"}},
		`unknown setting "ib"`:   {Settings: []string{"ib"}},
		"gups has no row in ucx": {Cases: []string{"gups"}, Settings: []string{"ucx"}},
	} {
		o.Rounds, o.Time, o.Timeout = 1, 1, 1
		assert.ErrorContains(t, o.Check(), want)
	}
}

func TestEveryRowNamesACase(t *testing.T) {
	for _, r := range allRows() {
		if _, err := cases.Parse(r.ours); r.kind != wordcountJob {
			assert.NoError(t, err)
		}
	}
}

func TestPickPeers(t *testing.T) {
	found := func() []*peer {
		return []*peer{{family: openMPI, version: "4.1.4"}, {family: openMPI, version: "5.0.1"}, {family: mpich, version: "5.0"}}
	}
	picked, err := pickPeers(found(), []string{"mpich", "ompi5"})
	require.NoError(t, err)
	assert.Equal(t, found()[1:], picked)
	_, err = pickPeers(found(), []string{"intel"})
	assert.ErrorContains(t, err, `no peer "intel"`)
}

// scripted is a launcher whose cases crash or hang on request.
const scripted = `for spec; do
	case $spec in
	crash) echo "out of luck" >&2; exit 3 ;;
	hang) exec sleep 60 ;;
	*) echo noise; echo "case=$spec ops=10 seconds=2" ;;
	esac
done`

func TestFailuresDoNotStopTheRun(t *testing.T) {
	s := newSession(t, Options{Rounds: 3, Timeout: time.Second})
	w := s.way("peer", "plain", row{setting: shm}, []string{"sh", "-c", scripted, "sh"})
	first, crash, hang, last := w.entry("first"), w.entry("crash"), w.entry("hang"), w.entry("last")
	broken := s.way("peer", "broken", row{setting: shm}, []string{"false"})
	broken.entry("a")
	broken.entry("b")
	s.runRounds(t.Context(), nil)

	assert.Equal(t, []float64{5, 5, 5}, first.cell(rate).Figures)
	assert.Equal(t, []float64{5, 5, 5}, last.cell(rate).Figures)
	assert.Equal(t, "failed", crash.cell(rate).Format(rate.unit))
	assert.Equal(t, "hung", hang.cell(rate).Format(rate.unit))
	assert.Len(t, hang.failures, 1, "a case that never worked is not tried again")
	var notes strings.Builder
	s.writeNotes(&notes)
	assert.Contains(t, notes.String(), "peer on shm, plain, failed in crash: `exit status 3: out of luck")
	assert.Contains(t, notes.String(), "peer on shm, plain, hung in hang: no result within 1s")
	assert.Contains(t, notes.String(), "peer on shm, broken, failed in a, b:")
}

// timed returns an entry whose rounds took the given seconds for one operation.
func timed(tuning, spec string, seconds ...float64) *entry {
	e := &entry{way: &way{tuning: tuning}, spec: spec}
	for _, s := range seconds {
		e.results = append(e.results, cases.Result{Ops: 1, Seconds: s, TargetCPU: s / 100, WorkerCPU: s / 2})
	}
	return e
}

func TestSlowWaysAreDropped(t *testing.T) {
	best, near, far := timed("", "", 10), timed("", "", 15), timed("", "", 21)
	lines := []*line{{row: row{metric: latency}, byPeer: [][]*entry{{far, best, near}}}}
	dropSlowWays(lines, 1)
	assert.Equal(t, []bool{false, false, true}, []bool{best.dropped, near.dropped, far.dropped})
	best.results, near.results = timed("", "", 10, 20).results, timed("", "", 15, 11).results
	dropSlowWays(lines, 2)
	assert.Equal(t, []bool{true, false, true}, []bool{best.dropped, near.dropped, far.dropped})
}

func TestTablesTakeEachPeersBestWay(t *testing.T) {
	s := &session{peers: []*peer{{family: openMPI, version: "4"}, {family: mpich, version: "5"}}}
	get := &line{
		row:  contest(coreGroup, "get", tcp, pairJob, latency, 1.1),
		ours: timed("", "get", 9, 2, 1),
		byPeer: [][]*entry{
			{timed("btl", "get", 5, 5, 5), timed("ucx", "get-local", 3, 30, 1), {failures: []failure{{hung: true}}}},
			{{failures: []failure{{hung: true}}}},
		},
	}
	assert.Equal(t, [][]string{{"get", "tcp", "2 s", "3 s", "hung", "1.50×", "1.10×", "yes", "1.00×", "ucx, get-local"}}, s.peerTable([]*line{get}).Rows)

	rows, err := selectRows([]string{"append-local", "append-remote"}, []string{"tcp"})
	require.NoError(t, err)
	table := workerTable([]*line{{row: rows[0], ours: timed("", "append", 1e-7)}, {row: rows[1], ours: timed("", "append", 4e-7)}})
	assert.Equal(t, []string{"append", "tcp", "remote", "2.5 M/s", "1 %", "50 %", "0.25×", "0.33×", "**no**"}, table.Rows[1])
}

func TestSweepTableNamesEverySizeThatMisses(t *testing.T) {
	rows, err := selectRows([]string{"put:1", "put:2", "put:1024", "put:2048", "get:1"}, []string{"shm"})
	require.NoError(t, err)
	var lines []*line
	for i, ours := range []*entry{timed("", "", 4, 2, 5), timed("", "", 1), timed("", "", 8), {failures: []failure{{hung: true}}}, timed("", "", 2.5)} {
		lines = append(lines, &line{row: rows[i], ours: ours, byPeer: [][]*entry{{timed("", "", 2)}}})
	}
	assert.Equal(t, [][]string{
		{"put", "shm", "0.50×", "0.25× at 1 KiB", "0.80×", "**no**", "1 B (0.50×, 1.00×), 1 KiB (0.25×, 0.25×), 2 KiB (hung)", ""},
		{"get", "shm", "0.80×", "0.80× at 1 B", "0.80×", "yes", "–", ""},
	}, sweepTable(findSweeps(lines)).Rows)
}

func TestCorpus(t *testing.T) {
	c, err := newCorpus(filepath.Join(t.TempDir(), "corpus"), fstest.MapFS{
		"a.go": {Data: []byte("one\ttwo")}, "b/c.go": {Data: []byte("thr\u00a0ee \r\nfour")}, "d.txt": {Data: []byte("no")},
	})
	require.NoError(t, err)
	text, err := os.ReadFile(c.path)
	require.NoError(t, err)
	assert.Equal(t, "one\ttwo\nthr\u00a0ee \r\nfour\n", string(text))
	assert.Equal(t, 4, c.words)
}
