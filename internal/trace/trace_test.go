package trace

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoroutinesGetLanesOfTheirOwn(t *testing.T) {
	r := NewRecorder(1 << 10)
	first := r.Begin(Named("first"))
	asleep := r.Wait(time.Second)
	second := r.Begin(Named("second"))
	r.Mark(Named("in second"))
	alsoAsleep := r.Wait(time.Second)
	r.Serve(Named("request")).End()
	asleep.End()
	r.Mark(Named("in first"))
	first.End()
	alsoAsleep.End()

	b, lanes := r.Take(), map[string]int64{}
	for record := range b.Records() {
		lanes[record.Name] = record.Lane
	}
	assert.Equal(t, map[string]int64{"first": 0, "in first": 0, "in second": 1, "request": workerLane}, lanes)
	require.Len(t, b.Open, 1)
	assert.Equal(t, "second", b.Open[0].Name)
	assert.Nil(t, r.Take())
	second.End()
	assert.Empty(t, r.Take().Open)
}

func TestARecorderKeepsToItsRoom(t *testing.T) {
	const room, events = 4 << 10, 10_000
	r := NewRecorder(room)
	for i := range int64(events) {
		r.Mark(Event{Name: "Send", Peer: 3, Tag: i, Bytes: 1 << 40})
	}
	assert.Len(t, r.Filling, 1)
	b := r.Take()
	kept := slices.Collect(b.Records())
	assert.InDelta(t, room, len(b.Data), 200)
	assert.EqualValues(t, events, int64(len(kept))+b.Dropped)
	assert.Equal(t, Event{Name: "Send", Peer: 3, Tag: 5, Bytes: 1 << 40}, kept[5].Event)

	b.Data = b.Data[:len(b.Data)-1]
	assert.Len(t, slices.Collect(b.Records()), len(kept)-1)
	b.Strings = nil
	assert.Empty(t, slices.Collect(b.Records()))
}

func TestAheadErrsByLessThanARoundTrip(t *testing.T) {
	for _, skew := range []int64{0, int64(time.Hour), -int64(time.Hour)} {
		start := Now()
		ahead, err := ClockAhead(func() (int64, error) { return Now() + skew, nil })
		require.NoError(t, err)
		assert.InDelta(t, skew, ahead, float64(min(Now()-start, max(skew, -skew))))
	}
}

func TestTheFileIsWholeAfterEveryWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	file, err := os.Create(path)
	require.NoError(t, err)
	timeline, err := NewTimeline(file, 1000, 1<<30)
	require.NoError(t, err)
	type span struct {
		Ph, Name string
		Ts       float64
	}
	spans := func() []span {
		var jsonFile struct{ TraceEvents []span }
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &jsonFile), "%s", text)
		return slices.DeleteFunc(jsonFile.TraceEvents, func(s span) bool { return s.Ph != "X" })
	}
	assert.Empty(t, spans())

	const awkward = "\"\\\n\x00é"
	timeline.Add(0, awkward, &Batch{Open: []Record{{Event: Named(awkward), Start: 5007}}, Ahead: 2000})
	timeline.Checkpoint()
	assert.Equal(t, []span{{"X", awkward, 2.007}}, spans())
	timeline.Add(0, awkward, &Batch{})
	assert.Empty(t, spans())
	require.NoError(t, timeline.Close())
	assert.Empty(t, spans())
}
