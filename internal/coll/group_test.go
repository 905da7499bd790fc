package coll_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/mpitest"
)

// Rank 2 waits only for rank 1, which never calls, so nobody but rank 0 can end its wait.
func TestAFailureIsPassedOnIfCloseComesBeforeItsEnd(t *testing.T) {
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		c, err := world.Dup(ctx)
		if err != nil {
			return err
		}
		cause := errors.New("only rank 0 knows")
		switch inner := (*rank.Comm)(c); c.Rank() {
		case 0:
			inner.Owner().Engine.Lock()
			call := inner.Begin(ctx, coll.Signature{})
			call.Context.Revoke(call.Number(), cause)
			inner.Free()
			call.Fail(cause)
			assert.ErrorIs(t, call.End(), cause)
			inner.Owner().Engine.Unlock()
		case 2:
			assert.ErrorContains(t, mpi.Scatterv[int](ctx, c, nil, nil, 1), cause.Error())
		}
		return world.Barrier(ctx)
	}, mpitest.Timeout(20*time.Second))
}

// Rank 0 tells only rank 1 of its failure, which hears of it outside any collective, and closes. Rank 3 waits only for
// rank 2.
func TestNewsThatNobodyHasAnnouncedSurvivesAClose(t *testing.T) {
	mpitest.Run(t, 4, func(ctx context.Context, world *mpi.Comm) error {
		c, err := world.Dup(ctx)
		if err != nil {
			return err
		}
		cause := errors.New("rank 0 failed to make the communicator")
		inner := (*rank.Comm)(c)
		switch engine := inner.Owner().Engine; c.Rank() {
		case 0:
			engine.Lock()
			inner.Group().Context.RevokeAt(inner.Peer(1), 0, cause)
			engine.Unlock()
			assert.NoError(t, mpi.Send[int](ctx, world, nil, 1, 0))
		case 1:
			_, err := mpi.Recv[int](ctx, world, nil, 0, 0)
			assert.NoError(t, err)
			engine.Lock()
			inner.Free()
			engine.Unlock()
		default:
			engine.Lock()
			call := inner.Begin(ctx, coll.Signature{})
			call.ReceiveInto(c.Rank()-1, func(size int) []byte { return make([]byte, size) })
			assert.ErrorContains(t, call.End(), cause.Error())
			engine.Unlock()
		}
		return world.Barrier(ctx)
	}, mpitest.Timeout(20*time.Second))
}
