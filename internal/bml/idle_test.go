package bml

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

func TestAnIdleNetworkIsPolledAsOftenAsItsCostAllows(t *testing.T) {
	for _, cost := range []time.Duration{50 * time.Nanosecond, 5 * time.Microsecond} {
		var i idleness
		assert.True(t, i.due(0, 0))
		for range 100 {
			i.polled(0, cost)
		}
		assert.False(t, i.due(pauseCosts*cost, (quietCosts-1)*cost))
		assert.True(t, i.due(cost, quietCosts*cost), "the others are quiet")
		assert.True(t, i.due((pauseCosts+1)*cost, 0), "the pause is over")

		i.polled(0, time.Second)
		assert.True(t, i.due(time.Second+4*pauseCosts*cost, 0), "one interrupted poll changes little")
	}
}

func TestNoCostStarvesAnIdleNetwork(t *testing.T) {
	var i idleness
	for range 1000 {
		i.polled(0, time.Second)
	}
	assert.True(t, i.due(time.Second+maxPause, 0))
}

// A counted is a transport that counts its polls, and finds events in each.
type counted struct {
	btl.Module
	polls, events int
	sleepless     bool
}

func (c *counted) Poll() int {
	c.polls++
	return c.events
}

func (c *counted) Arm() bool { return !c.sleepless }

func (*counted) Caps() btl.Caps { return btl.Caps{MaxMessage: btl.MinMessage} }

func (c *counted) augmented(t *testing.T) *amrdma.Module {
	factory := btl.Factory{Open: func(btl.Config) (btl.Module, error) { return c, nil }}
	m, err := amrdma.Open(factory, btl.Config{
		Router: new(btl.Router), Wake: func() {}, Fail: func(btl.PeerID, error) {},
		Lookup: func(btl.PeerID) (btl.Peer, bool) { return btl.Peer{}, false },
	})
	require.NoError(t, err)
	return m
}

func TestANetworkIsLeftOutOnlyWhileItIsIdleAndOthersAreBusy(t *testing.T) {
	memory, network := &counted{}, &counted{sleepless: true}
	s := &source{active: []*Transport{
		{Module: memory.augmented(t)},
		{Module: network.augmented(t), idleness: idleness{network: true}},
	}}
	s.opened, s.Engine = s.active, progress.New(progress.Policy{})
	networkPolls := func() int {
		network.polls = 0
		for range 1000 {
			s.Poll()
		}
		return network.polls
	}
	assert.Equal(t, 1000, networkPolls(), "everything is quiet")
	memory.events = 1
	assert.Equal(t, idleAfter+1, networkPolls())
	assert.Zero(t, networkPolls())

	(*Process)(s).wake(s.active[1])
	assert.Equal(t, idleAfter+1, networkPolls(), "it has asked for a poll")
	assert.False(t, s.Arm())
	assert.Equal(t, idleAfter+1, networkPolls(), "it has refused to sleep")

	network.events = 1
	assert.Equal(t, 1, s.PollIdle(math.MaxInt64))
	assert.Equal(t, 1000, networkPolls(), "it has traffic again")

	memory.events, memory.polls = 0, 0
	networkPolls()
	assert.Equal(t, 1000, memory.polls, "shared memory is cheap to poll")
}
