package compare

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scripted is a contestant that logs its launches and turns. A case takes the seconds in its name, or crashes or hangs.
const scripted = `name=$0 log=$1 pipes=$3
echo "launch-$name" >>"$log"
exec <"$pipes/0"
echo case=startup
while read -r spec _; do
	echo "$name" >>"$log"
	case $spec in
	crash) echo "out of luck" >&2; exit 3 ;;
	hang) exec sleep 60 ;;
	*) echo noise; echo "case=$spec ops=1 seconds=$spec" ;;
	esac
done`

// A script is a session whose contestants are scripted.
type script struct {
	*session
	log string
}

func newScript(t *testing.T, rounds int) script {
	return script{newSession(t, Options{Rounds: rounds, Timeout: time.Minute}), filepath.Join(t.TempDir(), "turns")}
}

func (s script) contestant(name, spec string) *entry {
	return s.way(name, "plain", row{setting: shm}, []string{"sh", "-c", scripted, name, s.log}).entry(spec)
}

func (s script) line(ours *entry, candidates ...*entry) *line {
	return &line{row: row{setting: shm, metric: latency, theirs: []string{"3"}}, ours: ours, candidates: candidates}
}

func (s script) logged(t *testing.T) string {
	text, err := os.ReadFile(s.log)
	require.NoError(t, err)
	return strings.Join(strings.Fields(string(text)), " ")
}

func TestTheRivalIsChosenFirstAndThenPairsAlternate(t *testing.T) {
	s := newScript(t, 2)
	l := s.line(s.contestant("we", "2"), s.contestant("a", "4"), s.contestant("b", "3"), s.contestant("c", "30"))
	s.measure(t.Context(), []*line{l})

	assert.Equal(t, strings.Join([]string{
		"launch-b launch-a b a a b launch-c c b",
		"launch-we launch-b we b b we",
		"launch-we launch-b b we we b",
	}, " "), s.logged(t))
	assert.Len(t, l.pairs, 4, "the turns that chose the rival are in no figure")
	assert.Equal(t, []string{"2 s", "3 s", "1.50× (1.50–1.50)", "b, plain", "0.00"}, s.peerTable([]*line{l}).Rows[0][2:])
}

func TestAllWaysGivesEachCandidateALine(t *testing.T) {
	s := newScript(t, 1)
	s.AllWays = true
	lines := s.measure(t.Context(), []*line{s.line(s.contestant("we", "2"), s.contestant("a", "4"), s.contestant("b", "3"))})
	require.Len(t, lines, 2)
	assert.Equal(t, []string{"2.00×", "1.50×"}, []string{lines[0].ratioCell(), lines[1].ratioCell()})
}

func TestAPairIsRepeatedWhileTheCoresMove(t *testing.T) {
	for name, c := range map[string]struct {
		trips  []time.Duration
		steady bool
	}{
		"never":  {[]time.Duration{100, 130, 90}, true},
		"once":   {[]time.Duration{100, 400, 100, 400, 410, 390}, true},
		"always": {[]time.Duration{100, 400, 400, 400, 400, 100, 100, 100, 400}, false},
	} {
		s := newScript(t, 1)
		s.probe = func() (trip time.Duration) {
			trip, c.trips = c.trips[0], c.trips[1:]
			return trip
		}
		p, ok := s.runPair(t.Context(), row{metric: latency}, [2]*entry{s.contestant("a", "1"), s.contestant("b", "1")}, ourSide, 0)
		s.stopJobs()
		assert.True(t, ok, name)
		assert.Equal(t, c.steady, p.steady(), name)
		assert.Empty(t, c.trips, name)
	}
}

func TestFailuresDoNotStopTheRun(t *testing.T) {
	s := newScript(t, 2)
	s.Timeout = time.Second
	ours, hang := s.contestant("we", "2"), s.contestant("peer", "hang")
	broken := s.way("peer", "broken", row{setting: shm}, []string{"false"})
	l := s.line(ours, s.contestant("peer", "crash"), broken.entry("a"), s.contestant("peer", "3"), hang, broken.entry("b"))
	alone := s.line(ours, s.contestant("lone", "crash"))
	s.measure(t.Context(), []*line{l, alone})

	assert.Equal(t, "1.50× (1.50–1.50)", l.ratioCell())
	assert.Equal(t, "2 s", alone.ourCell())
	assert.Len(t, hang.failures, 1, "a case that never worked is not tried again")
	var notes strings.Builder
	s.writeNotes(&notes)
	assert.Contains(t, notes.String(), "peer on shm, plain, failed in crash: `exit status 3: out of luck")
	assert.Contains(t, notes.String(), "peer on shm, plain, hung in hang: no result within")
	assert.Contains(t, notes.String(), "peer on shm, broken, failed in a, b:")
}
