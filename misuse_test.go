package mpi_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

func second[A any](_ A, err error) error        { return err }
func third[A, B any](_ A, _ B, err error) error { return err }

// messageCalls returns the error of every call that has a peer, by the start of its text.
func messageCalls[T any](ctx context.Context, c *mpi.Comm, peer, tag int) map[string]error {
	buf := make([]T, 1)
	return map[string]error{
		"Send to":        mpi.Send(ctx, c, buf, peer, tag),
		"Ssend to":       mpi.Ssend(ctx, c, buf, peer, tag),
		"Isend to":       second(mpi.Isend(c, buf, peer, tag).Wait(ctx)),
		"Issend to":      mpi.WaitAll(ctx, mpi.Issend(c, buf, peer, tag)),
		"Recv from":      second(mpi.Recv(ctx, c, buf, peer, tag)),
		"Irecv from":     third(mpi.WaitAny(ctx, []mpi.Request{mpi.Irecv(c, buf, peer, tag)})),
		"RecvAlloc from": third(mpi.RecvAlloc[T](ctx, c, peer, tag)),
		"Probe from":     second(mpi.Probe[T](ctx, c, peer, tag)),
		"Iprobe from":    third(mpi.Iprobe[T](c, peer, tag)),
		"Sendrecv to":    second(mpi.Sendrecv(ctx, c, buf, peer, tag, buf, peer, tag)),
		"Sendrecv from":  second(mpi.Sendrecv(ctx, c, buf, mpi.NoRank, 0, buf, peer, tag)),
	}
}

// typedCollectives returns the error of every collective on slices, called as in a communicator of one.
func typedCollectives[T any](ctx context.Context, c *mpi.Comm) map[string]error {
	buf, f := make([]T, 1), func(a, _ T) T { return a }
	parts := [][]T{buf}
	return map[string]error{
		"Bcast": mpi.Bcast(ctx, c, buf, 0), "Gather": mpi.Gather(ctx, c, buf, buf, 0), "Gatherv": mpi.Gatherv(ctx, c, buf, parts, 0),
		"Scatter": mpi.Scatter(ctx, c, buf, buf, 0), "Scatterv": mpi.Scatterv(ctx, c, parts, buf, 0),
		"Allgather": mpi.Allgather(ctx, c, buf, buf), "Allgatherv": mpi.Allgatherv(ctx, c, buf, parts),
		"Alltoall": mpi.Alltoall(ctx, c, buf, buf), "Alltoallv": mpi.Alltoallv(ctx, c, parts, parts),
		"Allreduce": mpi.Allreduce(ctx, c, buf, buf, mpi.Sum), "AllreduceFunc": mpi.AllreduceFunc(ctx, c, buf, buf, f),
		"Reduce": mpi.Reduce(ctx, c, buf, buf, mpi.Sum, 0), "ReduceFunc": mpi.ReduceFunc(ctx, c, buf, buf, f, 0),
		"Scan": mpi.Scan(ctx, c, buf, buf, mpi.Sum), "ScanFunc": mpi.ScanFunc(ctx, c, buf, buf, f),
		"Exscan": mpi.Exscan(ctx, c, buf, buf, mpi.Sum), "ExscanFunc": mpi.ExscanFunc(ctx, c, buf, buf, f),
		"ReduceScatter": mpi.ReduceScatter(ctx, c, buf, buf, mpi.Sum), "ReduceScatterFunc": mpi.ReduceScatterFunc(ctx, c, buf, buf, f),
		"ReduceScatterv": mpi.ReduceScatterv(ctx, c, parts, buf, mpi.Sum),
	}
}

func everyCall(ctx context.Context, c *mpi.Comm) map[string]error {
	all := map[string]error{
		"Barrier": c.Barrier(ctx), "Split": second(c.Split(ctx, 0, 0)), "Dup": second(c.Dup(ctx)),
		"SplitByHost": second(c.SplitByHost(ctx)), "Shrink": second(c.Shrink(ctx)), "NewGrid": second(mpi.NewGrid(ctx, c, []int{0}, nil)),
		"SendValue": mpi.SendValue(ctx, c, "", 0, 0), "RecvValue": third(mpi.RecvValue[string](ctx, c, 0, 0)),
		"BcastValue": second(mpi.BcastValue(ctx, c, "", 0)), "GatherValue": second(mpi.GatherValue(ctx, c, "", 0)),
		"ScatterValue": second(mpi.ScatterValue(ctx, c, []string{""}, 0)), "AllgatherValue": second(mpi.AllgatherValue(ctx, c, "")),
		"AlltoallValue": second(mpi.AlltoallValue(ctx, c, []string{""})), "Close": c.Close(ctx),
	}
	maps.Copy(all, messageCalls[int](ctx, c, 0, 0))
	maps.Copy(all, typedCollectives[int](ctx, c))
	return all
}

func TestBadPeersAndTags(t *testing.T) {
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		for op, err := range messageCalls[int](ctx, world, 1, 0) {
			assert.EqualError(t, err, "mpi: "+op+" rank 1: no such rank in a communicator of 1")
		}
		for op, err := range messageCalls[int](ctx, world, 1<<32, 0) {
			assert.ErrorContains(t, err, op+" rank 4294967296: no such rank")
		}
		for op, err := range messageCalls[int](ctx, world, 0, -5) {
			assert.EqualError(t, err, "mpi: "+op+" rank 0: tag -5 is negative")
		}
		assert.ErrorContains(t, mpi.Send(ctx, world, []int{1}, mpi.AnySource, 0), "no such rank")
		assert.ErrorContains(t, mpi.Send(ctx, world, []int{1}, 0, mpi.AnyTag), "negative")

		r := mpi.Irecv(world, []int{0}, 0, 0)
		require.NoError(t, errors.Join(mpi.Send(ctx, world, []int{1}, 0, 0), mpi.WaitAll(ctx, r)))
		assert.True(t, r.Test())
		assert.ErrorContains(t, second(r.Wait(ctx)), "already waited for")
		return nil
	})
}

func TestTypesWithPointersAreNamed(t *testing.T) {
	type person struct {
		Age  int
		Name string
	}
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		all := messageCalls[person](ctx, world, 0, 0)
		maps.Copy(all, typedCollectives[person](ctx, world))
		for op, err := range all {
			assert.ErrorContains(t, err, "mpi_test.person holds pointers, in its string", op)
		}
		for op, err := range typedCollectives[struct{}](ctx, world) {
			assert.ErrorContains(t, err, "struct {} has no size", op)
		}
		return nil
	})
}

func TestNilAndZeroComm(t *testing.T) {
	for _, c := range []*mpi.Comm{nil, {}} {
		assert.Equal(t, mpi.NoRank, c.Rank())
		assert.Zero(t, c.Size())
		c.SetCodec(nil)
		for op, err := range everyCall(t.Context(), c) {
			assert.ErrorContains(t, err, op)
			assert.ErrorContains(t, err, "nil or zero communicator", op)
		}
	}
}

func TestClosedComm(t *testing.T) {
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		closed, err := world.Dup(ctx)
		require.NoError(t, err)
		open, err := world.Dup(ctx)
		require.NoError(t, err)
		for _, step := range [][2]*mpi.Comm{{closed, closed}, {world, open}} {
			pending := []mpi.Request{mpi.Irecv(step[1], []int{0}, 0, 0), mpi.Issend(step[1], []int{0}, 0, 1)}
			require.NoError(t, step[0].Close(ctx))
			for _, r := range pending {
				assert.ErrorIs(t, second(r.Wait(ctx)), mpi.ErrClosed)
			}
			for _, c := range step {
				for op, err := range everyCall(ctx, c) {
					assert.ErrorIs(t, err, mpi.ErrClosed, op)
				}
			}
		}
		return nil
	})
}

// failsEverywhere runs f on a new communicator, and checks that f or else the next collective fails with the given text.
func failsEverywhere(ctx context.Context, t *testing.T, world *mpi.Comm, text string, f func(c *mpi.Comm) error) {
	c, err := world.Dup(ctx)
	require.NoError(t, err)
	err = f(c)
	if err == nil {
		err = c.Barrier(ctx)
	}
	assert.ErrorContains(t, err, text)
	assert.Error(t, c.Barrier(ctx))
	require.NoError(t, world.Barrier(ctx))
	assert.NoError(t, c.Close(ctx))
}

func TestMisuseOnOneRankFailsAll(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		buf := make([]float64, 6)
		for _, misuse := range []struct {
			text string
			call func(c *mpi.Comm) error
		}{
			{"root 3 is no rank of a communicator of 3", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, buf, 3) }},
			{"root -1 is no rank", func(c *mpi.Comm) error { return mpi.Reduce(ctx, c, buf, buf, mpi.Sum, -1) }},
			{"recv has length 2, and needs 6", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf, buf[:2], mpi.Sum) }},
			{"needs 1 for each of 3 ranks", func(c *mpi.Comm) error { return mpi.Allgather(ctx, c, buf[:1], buf) }},
			{"needs 1 for each of 3 ranks", func(c *mpi.Comm) error { return mpi.Scatter(ctx, c, buf, buf[:1], 1) }},
			{"needs 1 for each of 3 ranks", func(c *mpi.Comm) error { return mpi.Alltoallv[int](ctx, c, nil, nil) }},
			{"3 ranks cannot share equally", func(c *mpi.Comm) error { return mpi.Alltoall(ctx, c, buf[:4], buf[:4]) }},
			{"recv[1] has length 0, but send has 6", func(c *mpi.Comm) error { return mpi.Gatherv(ctx, c, buf, make([][]float64, 3), 1) }},
			{"overlap in part", func(c *mpi.Comm) error { return mpi.Scan(ctx, c, buf[1:], buf[:5], mpi.Sum) }},
			{"overlap in part", func(c *mpi.Comm) error { return mpi.ReduceScatter(ctx, c, buf, buf[:2], mpi.Sum) }},
			{"Xor is not defined for float64", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf, buf, mpi.Xor) }},
			{"Op(0) is not defined", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf, buf, 0) }},
			{"Op(200) is not defined", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf, buf, 200) }},
			{"Replace is for windows only", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf, buf, mpi.Replace) }},
			{"nil function", func(c *mpi.Comm) error { return mpi.AllreduceFunc(ctx, c, buf, buf, nil) }},
			{"*int holds pointers", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, []*int{nil}, 0) }},
			{"encode func()", func(c *mpi.Comm) error { return second(mpi.BcastValue(ctx, c, func() {}, 1)) }},
			{"3 ranks do not fill a grid of dimensions [2 0]", func(c *mpi.Comm) error { return second(mpi.NewGrid(ctx, c, []int{2, 0}, nil)) }},
		} {
			failsEverywhere(ctx, t, world, misuse.text, func(c *mpi.Comm) error {
				if c.Rank() == 1 {
					return misuse.call(c)
				}
				return nil
			})
		}
		return nil
	})
}

func TestDisagreementSaysWhatDiffers(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		rank, buf := world.Rank(), make([]int64, large)
		says := func(text string, calls ...func(c *mpi.Comm) error) {
			failsEverywhere(ctx, t, world, text, calls[rank%len(calls)])
		}
		sum := func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf[:1], buf[:1], mpi.Sum) }
		says("ranks 0 and 1 disagree on the length: 1 against 32768", sum,
			func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf, buf, mpi.Sum) })
		says("the length: 1 against 0", sum, func(c *mpi.Comm) error { return mpi.Allreduce[int64](ctx, c, nil, nil, mpi.Sum) })
		says("the operation: Sum against Max", sum, func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, buf[:1], buf[:1], mpi.Max) })
		says("the operation: Sum against a function", sum,
			func(c *mpi.Comm) error {
				return mpi.AllreduceFunc(ctx, c, buf[:1], buf[:1], func(a, _ int64) int64 { return a })
			})
		says("the element type: int64 against float64", sum,
			func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, []float64{0}, []float64{0}, mpi.Sum) })
		says("the element type: an array or struct",
			func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, []struct{ A, B int32 }{{}}, 0) },
			func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, []struct{ A, B float32 }{{}}, 0) })
		says("which collective comes next: Allreduce against Barrier", sum, func(c *mpi.Comm) error { return c.Barrier(ctx) })
		says("the root: 0 against 1", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, buf, rank) })
		says("disagree on", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, buf[:1], rank) })
		says("ranks 1 and 0 disagree on the length: 2 elements were sent where 3 were expected",
			func(c *mpi.Comm) error { return mpi.Gatherv(ctx, c, buf[:2], [][]int64{buf[:2], buf[2:5]}, 0) })
		says("the blocks' lengths", func(c *mpi.Comm) error {
			return mpi.Allgatherv(ctx, c, buf[:1], [][]int64{buf[:1+rank], buf[2 : 4-rank]})
		})
		says("the blocks' lengths",
			func(c *mpi.Comm) error { return mpi.Allgatherv(ctx, c, nil, [][]int64{nil, buf}) },
			func(c *mpi.Comm) error { return mpi.Allgatherv(ctx, c, nil, [][]int64{buf, nil}) })
		says("the dimensions", func(c *mpi.Comm) error { return second(mpi.NewGrid(ctx, c, []int{1 + rank, 0}, nil)) })
		return nil
	})
}

// A rank with another length may choose another algorithm, in which it talks to other ranks.
func TestDisagreementOnLengthNeverHangs(t *testing.T) {
	onRanks(t, 5, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for i, name := range slices.Sorted(maps.Keys(models)) {
			for odd := range 2 * world.Size() {
				length := 5
				if (world.Rank() == odd/2) == (odd%2 == 0) {
					length = 25_000
				}
				failsEverywhere(ctx, t, world, "disagree on", func(c *mpi.Comm) error {
					return third(models[name](newTrial(ctx, c, rand.New(rand.NewPCG(*seed, uint64(i<<8+odd))), length), false))
				})
			}
		}
		return nil
	})
}

// In these, the first collective gives no rank anything to read from one that disagrees.
func TestDisagreementsThatNobodyReadsAreFound(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		rank, buf := world.Rank(), make([]int64, 5000)
		says := func(text string, f func(c *mpi.Comm) error) {
			failsEverywhere(ctx, t, world, text, func(c *mpi.Comm) error {
				err := errors.Join(c.Barrier(ctx), f(c))
				// A rank can do its part in a barrier before the stray message reaches it, and so let others pass.
				for i := 0; err == nil && i < 1000; i++ {
					err = c.Barrier(ctx)
				}
				return err
			})
		}
		says("disagree on the root", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, buf[:1], (rank+1)%3) })
		says("disagree on", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, buf[:1], rank) })
		// These leave the ranks in different rounds of their board.
		says("disagree on", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, buf[:[]int{5000, 5000, 1}[rank]], max(rank, 1)) })
		says("disagree on", func(c *mpi.Comm) error {
			if rank == 2 {
				return mpi.Gather(ctx, c, buf, nil, 1)
			}
			return mpi.Bcast(ctx, c, buf, 1)
		})
		// These two types have the same short hash.
		says("disagree on", func(c *mpi.Comm) error {
			if rank == 0 {
				return mpi.Bcast(ctx, c, make([][1402]byte, 1), 0)
			}
			err := mpi.Bcast(ctx, c, make([][2000]byte, 1), 0)
			assert.Error(t, err)
			return err
		})
		return nil
	})
}
