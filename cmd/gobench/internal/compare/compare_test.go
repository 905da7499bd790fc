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
	return &session{Options: o, progress: newProgress(log, false), dir: t.TempDir(), probe: func() time.Duration { return 0 }}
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
	assert.Equal(t, []string{"pingpong shm", "pingpong tcp", "pingpong ucx", "pingpong mixed"}, names("pingpong", ""))
	assert.Equal(t, []string{"append-remote tcp", "put:4096 tcp"}, names("put:4096 append-remote", "tcp"))
	assert.Len(t, names("", ""), 24+7+2+15+9+1+2+4)
	assert.Len(t, names("collectives", ""), 3*(1+7*3))
	assert.Equal(t, []string{"bcast:8B 2+2", "bcast:64KiB 2+2", "bcast:4MiB 2+2"}, names("bcast", "2+2"))
	assert.Equal(t, []string{"gatherv:4MiB shm", "gatherv:4MiB shm8", "gatherv:4MiB 2+2"}, names("gatherv:4MiB", ""))
	assert.Len(t, names("collectives:64KiB", "shm8"), 7)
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
		if _, err := cases.Parse(r.ours); r.kind != wordcountJob && r.group != cgGroup {
			assert.NoError(t, err)
		}
		if r.baseline != nil {
			_, err := cases.Parse(r.baseline.ours)
			assert.NoError(t, err)
		}
	}
}

func TestPlacementsBecomeFlags(t *testing.T) {
	s := &session{programs: map[program]outcome[string]{gorun: {value: "gorun"}, gobench: {value: "gobench"}}}
	for name, want := range map[string]string{
		"gups":         "gobench",
		"gups-local":   "--dpu local gobench",
		"kmer":         "gobench",
		"hashtable":    "gobench -procedures",
		"scatter-auto": "gobench",
		"scatter-off":  "--dpu off gobench",
		"shards":       "--dpu local -x GORUN_DPU_THREADS=2 -x GORUN_SPIN=0s gobench",
	} {
		want = "gorun -n 2 --host localhost:auto " + want
		rows, err := selectRows([]string{name}, []string{"shm"})
		require.NoError(t, err)
		l, err := s.planLine(t.Context(), rows[0])
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(l.ours.way.words, " "))
		if name == "shards" {
			assert.Equal(t, strings.Replace(want, "=2", "=1", 1), strings.Join(l.candidates[0].way.words, " "))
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

func TestMPICHOverLibfabricIsNoPeerForSmallPuts(t *testing.T) {
	for spec, want := range map[string]int{"put": 1, "put:128": 1, "put:256": 2, "get": 2} {
		rows, err := selectRows([]string{spec}, []string{"tcp"})
		require.NoError(t, err)
		tunings := mpichTunings(rows[0])
		assert.Len(t, tunings, want, spec)
		assert.Equal(t, "ucx", tunings[0].name)
	}
}

func TestAPeerMeetsUsOnlyOnItsOwnUCX(t *testing.T) {
	p := &peer{family: openMPI, version: "5", ucx: ucxLibrary{"/new", "1.22"}}
	assert.Len(t, p.tunings(row{setting: ucx, ucx: p.ucx}), 1)
	assert.Empty(t, p.tunings(row{setting: ucx, ucx: ucxLibrary{"/old", "1.13"}}))
}

func TestPeersYieldAndShareMemoryOnTwoByTwo(t *testing.T) {
	names := func(f family) (names []string) {
		for _, way := range (&peer{family: f}).tunings(row{setting: twoByTwo, kind: twoByTwoJob}) {
			names = append(names, way.name)
		}
		return names
	}
	assert.Equal(t, []string{"btl sm and tcp, yield", "ucx, yield"}, names(openMPI))
	assert.Equal(t, []string{"ucx", "ofi", "ucx, throttle", "ofi, throttle"}, names(mpich))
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
