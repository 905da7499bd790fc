package pml

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// loneLayer returns the layer of a job of one, with its lock held.
func loneLayer(t *testing.T) *Layer {
	t.Helper()
	process, err := bml.Open(bml.Config{Ranks: 1, Settings: settings.Values{settings.BTL: "self"}})
	require.NoError(t, err)
	l, err := New(process)
	require.NoError(t, err)
	process.Start(nil)
	process.Engine.Lock()
	t.Cleanup(func() {
		process.Engine.Unlock()
		assert.NoError(t, process.Close())
	})
	return l
}

func TestClosedContextsKeepBoundedMemory(t *testing.T) {
	l := loneLayer(t)
	for i := range uint64(4 * keptFailures) {
		c := l.Context(Closable + i)
		c.SetMembers([]btl.PeerID{0}, 0)
		_, err := c.Send(0, Envelope{}, []byte("arrives after Close"))
		require.NoError(t, err)
		if i%2 == 0 {
			c.Revoke(0, errors.New("failed"))
		}
		c.Close()
		l.process.Engine.Push()
		l.process.Engine.CatchUp()
	}
	assert.Len(t, l.contexts, keptFailures)
	assert.Len(t, l.relays, keptRelays)
	assert.Empty(t, l.Unmatched(1))
	assert.Equal(t, l.floor, l.peer(0).credit+l.peer(0).owed)
}
