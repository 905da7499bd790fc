package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A costly source moves a clock of its own on.
type costly struct {
	Source
	now    time.Duration
	events int
}

func (c *costly) Poll() int                  { c.now++; return c.events }
func (c *costly) PollIdle(time.Duration) int { c.now += 10; return c.events }
func (c *costly) Push()                      { c.now += 100 }

func TestAMeterCountsBusyPollsAndTheirReplies(t *testing.T) {
	src := new(costly)
	m := &Meter{Source: src, clock: func() time.Duration { return src.now }}
	for _, src.events = range []int{0, 3, 0} {
		assert.Equal(t, src.events, m.Poll())
		assert.Equal(t, src.events, m.PollIdle(0))
		m.Push()
		m.Push()
	}
	busy, age := m.Read()
	assert.Equal(t, []time.Duration{111, 3 * 211}, []time.Duration{busy, age})
}
