package mpi_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

// allocatedBy returns what the whole process allocates, in objects and in bytes, while every rank runs f.
func allocatedBy(ctx context.Context, t *testing.T, world *mpi.Comm, f func()) (objects, size uint64) {
	var before, after runtime.MemStats
	require.NoError(t, world.Barrier(ctx))
	runtime.ReadMemStats(&before)
	require.NoError(t, world.Barrier(ctx))
	f()
	require.NoError(t, world.Barrier(ctx))
	runtime.ReadMemStats(&after)
	return after.Mallocs - before.Mallocs, after.TotalAlloc - before.TotalAlloc
}

func TestSmallOperationsDoNotAllocate(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector makes sync.Pool forget")
	}
	const runs = 200
	onRanks(t, 2, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		peer, out, in := 1-c.Rank(), make([]float64, 2), make([]float64, 2)
		outs, ins := [][]float64{out[:1], out[1:]}, [][]float64{in[:1], in[1:]}
		for _, op := range []struct {
			name string
			run  func() error
		}{
			{"Send and Recv", func() error {
				return errors.Join(mpi.Send(ctx, c, out, peer, 0), second(mpi.Recv(ctx, c, in, peer, 0)))
			}},
			{"Isend and Irecv", func() error { return mpi.WaitAll(ctx, mpi.Irecv(c, in, peer, 0), mpi.Isend(c, out, peer, 0)) }},
			{"Sendrecv", func() error { return second(mpi.Sendrecv(ctx, c, out, peer, 0, out, peer, 0)) }},
			{"Barrier", func() error { return c.Barrier(ctx) }},
			{"Allreduce", func() error { return mpi.Allreduce(ctx, c, out, in, mpi.Sum) }},
			{"Iallreduce and Ibarrier", func() error { return mpi.WaitAll(ctx, mpi.Iallreduce(c, out, in, mpi.Sum), c.Ibarrier()) }},
			{"Ialltoallv", func() error { return second(mpi.Ialltoallv(c, outs, ins).Wait(ctx)) }},
			{"AllreduceSlices", func() error {
				return mpi.AllreduceSlices(ctx, c, out, in, func(acc, next []float64) { acc[0] = max(next[0], float64(peer)) })
			}},
			{"AllreduceFunc", func() error {
				return mpi.AllreduceFunc(ctx, c, out, in, func(a, b float64) float64 { return max(a, b, float64(peer)) })
			}},
			{"Bcast and Reduce", func() error { return errors.Join(mpi.Bcast(ctx, c, out, 0), mpi.Reduce(ctx, c, out, in, mpi.Sum, 0)) }},
			{"Scatter and Gather", func() error {
				return errors.Join(mpi.Scatter(ctx, c, out, in[:1], 0), mpi.Gather(ctx, c, out[:1], in, 0))
			}},
			{"Scan and Allgather", func() error {
				return errors.Join(mpi.Scan(ctx, c, out, in, mpi.Sum), mpi.Allgather(ctx, c, out[:1], in))
			}},
			{"Alltoall", func() error { return errors.Join(mpi.Alltoall(ctx, c, out, in), mpi.Alltoallv(ctx, c, outs, ins)) }},
			{"ReduceScatter", func() error { return mpi.ReduceScatter(ctx, c, out, in[:1], mpi.Sum) }},
		} {
			repeat := func() {
				for range runs {
					if err := op.run(); err != nil {
						require.NoError(t, err)
					}
				}
			}
			repeat()
			// As in testing.AllocsPerRun, the average is rounded down: pools fill when they are first needed.
			objects, _ := allocatedBy(ctx, t, c, repeat)
			assert.Zero(t, objects/runs, op.name)
		}
		return nil
	})
}

func TestLargeReductionsUseBoundedScratch(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector makes sync.Pool forget")
	}
	onRanks(t, 3, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		buf := make([]byte, 24<<20)
		_, size := allocatedBy(ctx, t, c, func() {
			require.NoError(t, mpi.Allreduce(ctx, c, buf, buf, mpi.Sum))
			require.NoError(t, mpi.Reduce(ctx, c, buf, buf, mpi.Sum, 1))
			require.NoError(t, mpi.Exscan(ctx, c, buf, buf, mpi.Sum))
		})
		assert.Less(t, size, uint64(len(buf)/2))
		return nil
	})
}

// Each message matches the newest of what is pending, so a search from the oldest would take billions of steps.
func TestHundredThousandPending(t *testing.T) {
	const n = 100_000
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, receivesFirst := range []bool{true, false} {
			buf, reqs := sequence(world.Rank()*n, n), make([]mpi.Request, 0, n)
			early := receivesFirst == (world.Rank() == 1)
			if !early {
				require.NoError(t, world.Barrier(ctx))
			}
			for tag := range n {
				if !early {
					tag = n - 1 - tag
				}
				if world.Rank() == 0 {
					reqs = append(reqs, mpi.Isend(world, buf[tag:][:1], 1, tag))
				} else {
					reqs = append(reqs, mpi.Irecv(world, buf[tag:][:1], 0, tag))
				}
			}
			if early {
				require.NoError(t, world.Barrier(ctx))
			}
			require.NoError(t, mpi.WaitAll(ctx, reqs...))
			assert.True(t, slices.Equal(sequence(0, n), buf))
		}
		return nil
	})
}

func TestMessageBeyondTwoGiB(t *testing.T) {
	testenv.Memory(t, 5)
	const size = 1<<31 + 12345
	send, recv := make([]byte, size), make([]byte, size)
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		// Every transport gets new marks, at a prime stride and in the last byte.
		for i := size - 1; i >= 0 && world.Rank() == 0; i -= 65521 {
			send[i] += byte(i) | 1
		}
		_, allocated := allocatedBy(ctx, t, world, func() {
			if world.Rank() == 0 {
				require.NoError(t, mpi.Send(ctx, world, send, 1, 0))
				return
			}
			status, err := mpi.Recv(ctx, world, recv, 0, 0)
			require.NoError(t, err)
			assert.Equal(t, size, status.Count)
			assert.True(t, bytes.Equal(send, recv))
		})
		assert.Less(t, allocated, uint64(64<<20))
		return nil
	})
}
