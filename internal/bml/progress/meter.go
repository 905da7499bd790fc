package progress

import "time"

// A Meter is a Source that measures how long another one is busy. It reads the clock at every poll, so only workers
// have one. Its methods need the engine's lock.
type Meter struct {
	Source
	clock       func() time.Duration
	start, busy time.Duration
	// replying says that the next Push sends what a busy poll has left.
	replying bool
}

// NewMeter starts measuring src.
func NewMeter(src Source) *Meter { return &Meter{Source: src, clock: now, start: now()} }

// Read returns the time in polls that did something, with the Push after them, and the meter's age.
func (m *Meter) Read() (busy, age time.Duration) { return m.busy, m.clock() - m.start }

// Poll implements Source.
func (m *Meter) Poll() int {
	start := m.clock()
	return m.polled(start, m.Source.Poll())
}

// PollIdle implements Source.
func (m *Meter) PollIdle(quiet time.Duration) int {
	start := m.clock()
	return m.polled(start, m.Source.PollIdle(quiet))
}

func (m *Meter) polled(start time.Duration, events int) int {
	if events > 0 {
		m.busy += m.clock() - start
		m.replying = true
	}
	return events
}

// Push implements Source.
func (m *Meter) Push() {
	if !m.replying {
		m.Source.Push()
		return
	}
	m.replying = false
	start := m.clock()
	m.Source.Push()
	m.busy += m.clock() - start
}
