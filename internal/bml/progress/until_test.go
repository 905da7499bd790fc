package progress

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A team's leader tells its members nothing until it gives up, and one that disagrees waits for that.
func TestPollUntilEndsThoughTheTransportsNeverFallQuiet(t *testing.T) {
	var s Signal
	for name, poll := range map[string]func() int{
		"a long spin":    func() int { return 0 },
		"traffic":        func() int { return 1 },
		"other requests": func() int { s.Broadcast(); return 1 },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		e := New(Policy{Spin: time.Hour})
		e.src = scripted{poll: poll, arm: func() bool { return true }}
		e.Lock()
		assert.False(t, e.PollUntil(ctx, &s, func() bool { return ctx.Err() != nil }, Label("")), name)
		e.Unlock()
		e.Stop()
		cancel()
	}
}
