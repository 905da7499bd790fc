package mpi_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

// needs lists calls on rank 0 that cannot succeed without rank 1.
var needs = map[string]func(context.Context, *mpi.Comm) error{
	"Recv": func(ctx context.Context, c *mpi.Comm) error {
		_, err := mpi.Recv(ctx, c, make([]int64, 1), 1, 0)
		return err
	},
	"Test": func(ctx context.Context, c *mpi.Comm) error {
		r := mpi.Irecv(c, make([]int64, 1), 1, mpi.AnyTag)
		for !r.Test() && ctx.Err() == nil {
			runtime.Gosched()
		}
		_, err := r.Wait(ctx)
		return err
	},
	"Probe": func(ctx context.Context, c *mpi.Comm) error {
		_, err := mpi.Probe[int64](ctx, c, 1, 0)
		return err
	},
	"Send":  func(ctx context.Context, c *mpi.Comm) error { return mpi.Send(ctx, c, sequence(0, large), 1, 0) },
	"Ssend": func(ctx context.Context, c *mpi.Comm) error { return mpi.Ssend(ctx, c, []int64{1}, 1, 0) },
	"Bcast": func(ctx context.Context, c *mpi.Comm) error { return mpi.Bcast(ctx, c, make([]int64, 1), 1) },
	"Allreduce": func(ctx context.Context, c *mpi.Comm) error {
		sum := []int64{1}
		return mpi.Allreduce(ctx, c, sum, sum, mpi.Sum)
	},
}

func TestCallsFailThatNeedARankThatHasLeft(t *testing.T) {
	for name, call := range needs {
		t.Run(name+" with a finished rank", func(t *testing.T) {
			onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				sum := []int64{1} // the second Allreduce takes the short way
				if err := mpi.Allreduce(ctx, world, sum, sum, mpi.Sum); err != nil || world.Rank() == 1 {
					return err
				}
				for range 2 {
					err := call(ctx, world)
					assert.ErrorIs(t, err, mpi.ErrClosed)
					assert.ErrorContains(t, err, "rank 1 has finished")
				}
				return nil
			})
		})
		t.Run(name+" with a rank that has closed", func(t *testing.T) {
			onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				c, err := world.Dup(ctx)
				require.NoError(t, err)
				if world.Rank() == 0 {
					err := call(ctx, c)
					assert.ErrorIs(t, err, mpi.ErrClosed)
					assert.ErrorContains(t, err, "rank 1 has closed the communicator")
				}
				require.NoError(t, c.Close(ctx))
				_, err = world.Dup(ctx) // rank 1 refuses while it is making another
				return err
			})
		})
	}
}

func TestACollectiveWithAFinishedRankFailsOnAllOthers(t *testing.T) {
	onRanks(t, 6, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() != 2 {
			err := world.Barrier(ctx)
			assert.ErrorIs(t, err, mpi.ErrClosed)
			assert.ErrorContains(t, err, "rank 2 has finished")
		}
		return nil
	})
}

func TestWhatARankSentBeforeItFinishedIsReceived(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 1 {
			mpi.Isend(world, sequence(0, large), 0, 1)
			return mpi.Send(ctx, world, []int64{7}, 0, 2)
		}
		buf := make([]int64, large)
		_, err := mpi.Recv(ctx, world, buf, 1, 0)
		require.ErrorIs(t, err, mpi.ErrClosed)
		for tag, want := range map[int][]int64{1: sequence(0, large), 2: {7}} {
			status, err := mpi.Recv(ctx, world, buf, 1, tag)
			require.NoError(t, err)
			assert.Equal(t, want, buf[:status.Count])
		}
		_, found, err := mpi.Iprobe[int64](world, 1, mpi.AnyTag)
		assert.False(t, found)
		return err
	})
}

func TestAClosedCommunicatorGivesCreditBack(t *testing.T) {
	var configs []testjob.Config
	for _, c := range testjob.Transports() {
		configs = append(configs, c.With("small buffer", mpitest.Setting("GORUN_BUFFER", "64KiB")))
	}
	testjob.Each(t, configs, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for range 100 {
			c, err := world.Dup(ctx)
			require.NoError(t, err)
			if world.Rank() == 1 {
				require.NoError(t, c.Close(ctx))
			}
			require.NoError(t, world.Barrier(ctx))
			for world.Rank() == 0 && err == nil {
				err = mpi.Send(ctx, c, make([]byte, 100), 1, 0)
			}
			if world.Rank() == 0 {
				require.ErrorIs(t, err, mpi.ErrClosed)
			}
		}
		require.NoError(t, world.Barrier(ctx))
		// Without credit these would each wait for the other's receive.
		require.NoError(t, mpi.Send(ctx, world, []int64{1}, 1-world.Rank(), 0))
		_, err := mpi.Recv(ctx, world, make([]int64, 1), 1-world.Rank(), 0)
		return err
	})
}

func TestTheCauseOfAFailureOutlastsClose(t *testing.T) {
	onRanks(t, 4, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for range 50 {
			c, err := world.Dup(ctx)
			require.NoError(t, err)
			own, data := ctx, sequence(0, 4*large)
			if world.Rank() == 3 {
				own = cancelled(ctx)
			}
			assert.ErrorContains(t, mpi.Allreduce(own, c, data, data, mpi.Sum), "context canceled")
			require.NoError(t, c.Close(ctx))
		}
		return nil
	})
}

func TestASendThatIsRefusedAfterItsRankHasFinishedFailsWithErrClosed(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		requests := make(chan mpi.Request, 1)
		keepGoing(t, transport, oneHost(2), func(ctx context.Context, world *mpi.Comm) {
			c, err := world.Dup(ctx)
			require.NoError(t, err)
			if world.Rank() == 0 {
				requests <- mpi.Isend(c, sequence(0, large), 1, 0)
				return
			}
			assert.ErrorContains(t, second(mpi.Probe[byte](ctx, c, 0, 1)), "rank 0 has finished")
			require.NoError(t, c.Close(ctx))
			assert.ErrorIs(t, second((<-requests).Wait(ctx)), mpi.ErrClosed)
		})
	})
}

// Rank 0 hears of a death in the middle of a Dup, and rank 1 has yet to.
func TestACommunicatorThatADeathLeftHalfMadeReportsTheDeath(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		worlds := make(chan *rank.Comm, 1)
		keepGoing(t, transport, oneHost(2), func(ctx context.Context, world *mpi.Comm) {
			require.NoError(t, world.Barrier(ctx))
			own := (*rank.Comm)(world)
			if world.Rank() == 0 {
				worlds <- own
				assert.ErrorIs(t, second(world.Dup(ctx)), mpi.ErrPeerFailed)
				return
			}
			other := <-worlds
			for other.Owner().Engine.Lock(); len(other.Owner().Engine.Waits()) == 0; other.Owner().Engine.Lock() {
				other.Owner().Engine.Unlock()
				runtime.Gosched()
			}
			c, err := world.Dup(ctx)
			other.Group().Context.Revoke(0, coll.Announced{Err: mpi.ErrPeerFailed})
			other.Owner().Engine.Unlock()
			require.NoError(t, err)
			assert.ErrorIs(t, c.Barrier(ctx), mpi.ErrPeerFailed)
		})
	})
}
