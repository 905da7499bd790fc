package dpu_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

func TestAnotherConnsFlushHidesNoRefusal(t *testing.T) {
	everywhere(t, 1, func(r member) {
		log := newTarget(r, 8, true)
		other, err := r.w.Connect(0, log.Client)
		r.ok(err)
		r.ok(log.conn.Append(r.ctx, make([]byte, 9), log.Tail, 0))
		assert.ErrorIs(r, other.Flush(r.ctx), dpu.ErrFull)
		assert.ErrorIs(r, log.conn.Flush(r.ctx), dpu.ErrFull)
		r.ok(log.conn.Flush(r.ctx))
		r.ok(other.Flush(r.ctx))
	})
}

func TestASendToARankThatHasReturnedFails(t *testing.T) {
	testjob.Each(t, testjob.Placements(), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		w, err := world.Worker(ctx)
		if err != nil || world.Rank() == 1 {
			return err
		}
		buf := make([]byte, 8)
		require.NoError(t, dpu.Map(ctx, w, buf))
		_, err = dpu.Isend(w, buf, 1, 0, 0).Wait(ctx)
		assert.ErrorIs(t, err, mpi.ErrClosed)
		return nil
	})
}
