package dpu_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
)

// Rank 0 cancels a call that takes its memory back, while its worker has appends to store there.
func TestNothingLandsAfterACancelledCall(t *testing.T) {
	const size, records = 8 << 20, 16
	for name, takeBack := range map[string]func(member, *target) error{
		"Deregister":   func(_ member, log *target) error { return log.client.Deregister(cancelled(), log.Data) },
		"Client.Close": func(_ member, log *target) error { return log.client.Close(cancelled()) },
		"Worker.Close": func(r member, _ *target) error { return r.w.Close(cancelled()) },
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, 2, func(r member) {
				log := newTarget(r, size, false)
				if r.me == 1 {
					record := make([]byte, size/records)
					for i := 0; i < records && log.conn.Append(r.ctx, record, log.Tail, 0) == nil; i++ {
						if i == 1 {
							r.ok(mpi.Send[byte](r.ctx, r.world, nil, 0, 0))
						}
					}
					_ = log.conn.Flush(r.ctx) // only to have all of it arrive
					r.barrier()
					return
				}
				_, err := mpi.Recv[byte](r.ctx, r.world, nil, 1, 0)
				r.ok(err)
				if err := takeBack(r, log); err != nil {
					assert.ErrorIs(r, err, context.Canceled)
					assert.NotErrorIs(r, err, mpi.ErrMemoryInUse)
				}
				for at := 0; at < size; at += 4096 {
					log.memory[at] = 1
				}
				r.barrier()
				assert.Equal(r, size/4096, bytes.Count(log.memory, []byte{1}))
			})
		})
	}
}
