package osc_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/osc"
)

// The ranks of the queue are not those of the world, and some records take several frames.
func TestAConsumerRepliesToItsSource(t *testing.T) {
	const requests = 30
	each(t, placements(), 3, func(r member) {
		reversed, err := r.world.Split(r.ctx, 0, -r.me)
		r.must(err)
		me, replies := reversed.Rank(), make(chan []int, 1)
		q, err := osc.NewQueue(r.ctx, reversed, func(q *osc.Queue[int], record []int) error {
			assert.Equal(r, record[0], q.Source())
			if record[1] < 0 {
				replies <- slices.Clone(record)
				return nil
			}
			return q.Emit([]int{me, -len(record)}, q.Source())
		}, osc.QueueSize(4<<10))
		r.must(err)
		for i := range requests {
			request, to := make([]int, 2+i*i), i%r.n
			request[0] = me
			r.must(errors.Join(q.Push(r.ctx, request, to), q.Flush(r.ctx)))
			assert.Equal(r, []int{to, -len(request)}, <-replies)
		}
		r.must(q.Close(r.ctx))
		assert.Equal(r, mpi.NoRank, q.Source())
		assert.ErrorIs(r, q.Flush(r.ctx), mpi.ErrClosed)
	})
}

// issued returns how many operations of a kind have left this rank, in the given way.
func (r member) issued(op, how string) (ops int64) {
	for _, row := range slices.DeleteFunc(r.report().Issued, func(row trace.StatsRow) bool { return row.Op != op || row.How != how }) {
		ops += row.Ops
	}
	return ops
}

func TestFlushSendsWithoutWaitingForTheConsumer(t *testing.T) {
	each(t, placements()[:3], 1, func(r member) {
		gate := make(chan struct{})
		q, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[int], []int) error { <-gate; return nil })
		r.must(err)
		for sent := range int64(20) {
			r.must(errors.Join(q.Push(r.ctx, nil, 0), q.Flush(r.ctx)))
			assert.Equal(r, sent+1, r.issued("append", ""))
		}
		assert.Error(r, q.Flush(cancelled()))
		close(gate)
		r.must(q.Close(r.ctx))
	})
}
