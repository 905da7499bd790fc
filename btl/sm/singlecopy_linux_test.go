package sm

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

// lend has the receiver register some memory, and returns the sender's access to it.
func (c *couple) lend(memory []byte) (btl.Registration, *crossRegion) {
	registration, err := c.receiver.Register(btl.Memory{Bytes: memory})
	require.NoError(c.t, err)
	remote, err := c.sender.Resolve(btl.Peer{ID: 1, Address: c.receiver.Address()}, registration.Key())
	require.NoError(c.t, err)
	return registration, remote.(*crossRegion)
}

type results []error

func (r *results) add() btl.Completion {
	return progress.CompletionFunc(func(err error) { *r = append(*r, err) })
}

// Once the owner has closed, this process is like one that has taken over a dead owner's id: the id and the region's
// addresses are valid, and the stamp was never cleared.
func TestAProcessThatHasTheOwnersIDIsLeftAlone(t *testing.T) {
	c := newCouple(t)
	memory, got := []byte{1}, []byte{2}
	_, remote := c.lend(memory)
	require.NoError(t, c.receiver.Close())
	var r results
	remote.Put([]byte{3}, 0, r.add())
	remote.Get(got, 0, r.add())
	assert.ErrorIs(t, r[0], btl.ErrPeerFailed)
	assert.ErrorIs(t, r[1], btl.ErrPeerFailed)
	assert.Equal(t, []byte{1, 2}, []byte{memory[0], got[0]})
}

func TestAProcessWithAnotherTokenIsNotTheNeighbour(t *testing.T) {
	p := newCouple(t).receiver.address.Process
	assert.True(t, p.reachable())
	p.Token++
	assert.False(t, p.reachable())
}

func TestAStaleKeyDoesNotReachTheNextRegistration(t *testing.T) {
	c := newCouple(t)
	memory := []byte{1}
	registration, stale := c.lend(memory)
	registration.Close()
	_, fresh := c.lend(memory)
	require.Same(t, stale.current, fresh.current)
	var r results
	fresh.Put([]byte{2}, 0, r.add())
	stale.Put([]byte{3}, 0, r.add())
	assert.Equal(t, results{nil, btl.ErrKeyRevoked}, r)
	assert.Equal(t, []byte{2}, memory)
}

func TestALongGetTakesTurnsAndNeedsNothingOfTheOwner(t *testing.T) {
	c := newCouple(t)
	memory := bytes.Repeat([]byte{1, 2, 3}, copyBudget)
	_, remote := c.lend(memory)
	got := make([]byte, len(memory))
	var r results
	remote.Get(got, 0, r.add())
	for range 2 {
		require.Empty(t, r)
		require.False(t, c.sender.Arm())
		c.sender.Disarm()
		require.Equal(t, 1, c.sender.Poll())
	}
	assert.True(t, bytes.Equal(memory, got))

	remote.Get(got, 0, r.add())
	require.NoError(t, c.sender.Close())
	assert.Equal(t, results{nil, btl.ErrClosed}, r)
}
