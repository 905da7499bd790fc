package rma

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	_ "github.com/gorun-hpc/mpi/btl/self"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// newService returns one that talks to itself, with the process's lock held. Package osc tests it between ranks.
func newService(t *testing.T) *Syncer {
	process, err := bml.Open(bml.Config{Ranks: 1, LocalRanks: 1, InProcess: true, Settings: settings.Values{settings.BTL: "self"}})
	require.NoError(t, err)
	s := NewSyncer(process)
	process.Start(nil)
	process.Engine.Lock()
	t.Cleanup(func() {
		process.Engine.Unlock()
		assert.NoError(t, process.Close())
	})
	return s
}

func TestClosedSiteRefusesWaitersAndLatecomers(t *testing.T) {
	s, ctx := newService(t), context.Background()
	origin, target := s.Open(), s.Open()
	to := SiteAddress{Site: target.ID}
	_, err := origin.Acquire(ctx, to, to.Peer, false)
	require.NoError(t, err)
	go func() {
		for closed := false; !closed; {
			s.process.Engine.Lock()
			closed = len(target.claims) == 2
			if closed {
				target.Close()
			}
			s.process.Engine.Unlock()
		}
	}()
	for range 2 {
		_, err = origin.Acquire(ctx, to, to.Peer, true)
		assert.ErrorIs(t, err, btl.ErrClosed)
	}
}

func TestBadMessages(t *testing.T) {
	s := newService(t)
	site := s.Open()
	for _, words := range [][]uint64{{}, {uint64(Posted), site.ID}, {0, site.ID, 0}, {uint64(ended) + 1, site.ID, 0}} {
		assert.ErrorIs(t, s.handle(0, raw.Bytes(words)), btl.ErrProtocol, "%v", words)
	}
	// Only its holder can release a lock, and an answer to nothing is dropped.
	ticket, err := site.Acquire(context.Background(), SiteAddress{Site: site.ID}, 0, false)
	require.NoError(t, err)
	require.NoError(t, s.handle(1, raw.Bytes([]uint64{uint64(release), site.ID, ticket})))
	require.NoError(t, s.handle(0, raw.Bytes([]uint64{uint64(granted), 0, ticket})))
	assert.Equal(t, 1, site.holders)
}

func TestALostRankGetsNoLock(t *testing.T) {
	s := newService(t)
	site := s.Open()
	s.process.Fail(1, errors.New("killed"))
	require.NoError(t, s.handle(1, raw.Bytes([]uint64{uint64(lockExclusive), site.ID, 1})))
	assert.Empty(t, site.claims)
}
