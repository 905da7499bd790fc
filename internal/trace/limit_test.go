package trace

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoMixOfEventsPassesTheLimit(t *testing.T) {
	for limit := int64(4 << 10); limit < 6<<10; limit += 97 {
		path := filepath.Join(t.TempDir(), "trace.json")
		file, err := os.Create(path)
		require.NoError(t, err)
		timeline, err := NewTimeline(file, 0, limit)
		require.NoError(t, err)
		check := func() {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			require.LessOrEqual(t, int64(len(text)), limit)
			require.True(t, json.Valid(text), "%s", text)
		}
		for id := range 40 {
			r := NewRecorder(1 << 10)
			r.Mark(Named("Send"))
			r.Begin(Named("Recv"))
			timeline.Add(id, "a rank", r.Take())
			timeline.Checkpoint()
			check()
		}
		timeline.End(0, "exited")
		require.True(t, timeline.Full())
		require.NoError(t, timeline.Close())
		check()
	}
}
