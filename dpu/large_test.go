package dpu_test

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

// The writers share a stream, and a worker without memory hands most of their requests back. A record must be stored if and
// only if its call has returned nil, and its buffer is changed as soon as that has returned.
func TestLargeAppendsThatAreHandedBackOrCancelled(t *testing.T) {
	const writers, each, size = 4, 12, 70_001
	var configs []testjob.Config
	for _, c := range testjob.Placements() {
		for _, protocol := range []string{"get", "put", "pipeline"} {
			configs = append(configs, c.With(protocol, mpitest.Setting(settings.Rendezvous, protocol), mpitest.Setting(settings.DPUBuffer, "0")))
		}
	}
	testjob.Each(t, configs, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		w, err := world.Worker(ctx)
		require.NoError(t, err)
		r := member{t, ctx, world, w, world.Rank()}
		log := newTarget(r, writers*each*size, false)
		stored := make([]byte, writers*each)
		if r.me == 1 {
			var all sync.WaitGroup
			for writer := range writers {
				all.Go(func() {
					for i := writer * each; i < (writer+1)*each; i++ {
						brief, cancel := context.WithTimeout(ctx, []time.Duration{time.Hour, time.Hour, time.Duration(i) * 10 * time.Microsecond}[i%3])
						record := bytes.Repeat([]byte{byte(i + 1)}, size)
						if err := log.conn.Append(brief, record, log.Tail, 0); err == nil {
							stored[i] = byte(i + 1)
						} else {
							assert.ErrorIs(r, err, context.DeadlineExceeded)
						}
						clear(record)
						cancel()
					}
				})
			}
			all.Wait()
			r.ok(log.conn.Flush(ctx))
			r.ok(mpi.Send(ctx, world, stored, 0, 0))
			return world.Barrier(ctx)
		}
		_, err = mpi.Recv(ctx, world, stored, 1, 0)
		r.ok(err)
		var got []byte
		for record := range slices.Chunk(log.appended(), size) {
			require.Equal(r, size, bytes.Count(record, record[:1]))
			got = append(got, record[0])
		}
		slices.SortStableFunc(got, func(a, b byte) int { return int(a-1)/each - int(b-1)/each })
		assert.Equal(r, slices.DeleteFunc(stored, func(b byte) bool { return b == 0 }), got)
		return world.Barrier(ctx)
	})
}
