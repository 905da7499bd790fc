package boot

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A lateSleeper has a goroutine that reaches its last place only while the rank's waits are read.
type lateSleeper struct {
	recorder
	asked, arrived, end chan struct{}
}

func (s *lateSleeper) Describe() string {
	close(s.asked)
	<-s.arrived
	return "waits"
}

func (s *lateSleeper) onItsWay(started chan<- struct{}) {
	close(started)
	<-s.asked
}

func (s *lateSleeper) asleep() {
	close(s.arrived)
	<-s.end
}

func TestStacksAreNoOlderThanWaits(t *testing.T) {
	g := InProcess(1, NewSecret(), nil)
	s := &lateSleeper{asked: make(chan struct{}), arrived: make(chan struct{}), end: make(chan struct{})}
	defer close(s.end)
	g.Launcher(0).Watch(s)
	started := make(chan struct{})
	go func() {
		g.Own(t.Context(), 0)
		s.onItsWay(started)
		s.asleep()
	}()
	<-started
	report := g.Describe()
	assert.Contains(t, report, "(*lateSleeper).asleep")
	assert.NotContains(t, report, "onItsWay")
}
