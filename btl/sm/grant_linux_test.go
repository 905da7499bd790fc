package sm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestAPairGetsItsRingAfterAFewMessages(t *testing.T) {
	h := newHost(t, 2)
	for range minStreak + 1 {
		h.pass(0, 1, 1, 8)
		h.pass(1, 0, 1, 8)
	}
	assert.True(t, h.endpoint(0, 1).onRing)
	assert.True(t, h.endpoint(1, 0).onRing)
	assert.Nil(t, h.endpoint(1, 0).peer.bell.call.Load(), "the reply uses the caller's socket")
}

func TestRingsMoveFromQuietPeersToBusyOnes(t *testing.T) {
	const newcomer = maxRings + 1
	h := newHost(t, newcomer+1)
	for from := 1; from <= maxRings; from++ {
		h.pass(from, 0, 80, 8<<10)
		require.True(t, h.endpoint(from, 0).onRing)
	}
	require.Greater(t, h.nodes[1].resident(t), shortLap)

	// All but the first stay busy. That one has messages in its ring when it hears of the recall, and more right after.
	quiet := h.endpoint(1, 0)
	for quiet.own.seat.grant.Load() != recalled {
		require.Less(t, h.nodes[newcomer].sent[0], 2*reviewEvery)
		for from := 2; from <= newcomer; from++ {
			h.pass(from, 0, 1, 8)
		}
	}
	require.False(t, h.endpoint(newcomer, 0).onRing)
	require.True(t, h.nodes[1].trySend(quiet, 100) && h.nodes[1].trySend(quiet, 200))
	h.await(1, func() bool { return !quiet.onRing })
	require.True(t, h.nodes[1].trySend(quiet, 300))
	h.catchUp(1, 0)
	assert.Less(t, h.nodes[1].resident(t), shortLap, "the ring's memory is returned")
	assert.Zero(t, h.nodes[1].longRings)

	h.pass(newcomer, 0, 2, 8)
	for from := 2; from <= newcomer; from++ {
		assert.True(t, h.endpoint(from, 0).onRing, "node %d", from)
	}
}

func TestDenseTrafficGetsNoRingsAndBurstsSoonGetNoMore(t *testing.T) {
	const size = 2*maxGap + 8
	h := newHost(t, size)
	round := func(burst int) (rings int) {
		for from := 1; from < size; from++ {
			h.nodes[from].attend(h.link(from, 0).peer)
			h.pass(from, 0, burst, 8)
			if h.endpoint(from, 0).onRing {
				rings++
			}
		}
		return rings
	}
	for range 20 {
		require.Zero(t, round(2))
	}
	require.Positive(t, round(minStreak+1))
	for range 30 {
		round(minStreak + 1)
	}
	for id := range btl.PeerID(size - 1) {
		assert.LessOrEqual(t, h.nodes[0].peers[id+1].losses, 1)
	}
}
