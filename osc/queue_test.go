package osc_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/osc"
)

// numbered returns the record that a pusher sends as its i-th. Some are larger than a pack, and than a small queue.
func numbered(pusher, i int) []int64 {
	n := rand.New(rand.NewPCG(uint64(pusher), uint64(i))).IntN(40)
	if i%97 == 50 {
		n *= 400
	}
	record := append(make([]int64, 0, 2+n), int64(pusher), int64(i))
	for j := range n {
		record = append(record, int64(i*j+pusher))
	}
	return record
}

func TestQueueDeliversEachRecordOnceAndInOrder(t *testing.T) {
	const goroutines, perPhase = 2, 100
	for _, n := range rankCounts {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			testjob.Each(t, testjob.Placements(), n, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				next := make([]int, n*goroutines)
				q, err := osc.NewQueue(ctx, world, func(_ *osc.Queue[int64], record []int64) error {
					pusher := int(record[0])
					if want := numbered(pusher, next[pusher]*n+world.Rank()); !slices.Equal(record, want) {
						return fmt.Errorf("got record %d of %d, with %d elements, for %d with %d", record[1], pusher, len(record), want[1], len(want))
					}
					next[pusher]++
					return nil
				}, osc.QueueSize(20000<<(world.Rank()%3*3)))
				require.NoError(t, err)
				each := perPhase / n
				for phase := range 2 {
					var pushers sync.WaitGroup
					for g := range goroutines {
						pushers.Go(func() {
							for i := phase * each * n; i < (phase+1)*each*n; i++ {
								assert.NoError(t, q.Push(ctx, numbered(world.Rank()*goroutines+g, i), i%n))
							}
						})
					}
					pushers.Wait()
					require.NoError(t, q.Drain(ctx))
					assert.Equal(t, slices.Repeat([]int{(phase + 1) * each}, len(next)), next)
					require.NoError(t, world.Barrier(ctx))
				}
				return q.Close(ctx)
			})
		})
	}
}

func TestSmallestQueueTakesEveryLength(t *testing.T) {
	testjob.Each(t, testjob.Placements(), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		var got, want []string
		q, err := osc.NewQueue(ctx, world, func(_ *osc.Queue[byte], record []byte) error {
			got = append(got, string(record))
			return nil
		}, osc.QueueSize(1))
		require.NoError(t, err)
		for n := range 140 {
			record := slices.Repeat([]byte{byte(n)}, n)
			want = append(want, string(record))
			require.NoError(t, q.Push(ctx, record, 1-world.Rank()))
		}
		require.NoError(t, q.Close(ctx))
		assert.Equal(t, want, got)
		return nil
	})
}

// Every record begets two for the next ranks, far more than the queues and their credits hold.
func TestEmitIntoFullQueues(t *testing.T) {
	const ranks, depth = 3, 13
	testjob.Each(t, testjob.Placements(), ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		consumed := 0
		q, err := osc.NewQueue(ctx, world, func(q *osc.Queue[int32], record []int32) error {
			consumed++
			record[0]--
			if record[0] == 0 {
				return nil
			}
			return errors.Join(q.Emit(record, (world.Rank()+1)%ranks), q.Emit(record, (world.Rank()+2)%ranks))
		}, osc.QueueSize(64<<10))
		require.NoError(t, err)
		seed := make([]int32, 200)
		seed[0] = depth
		require.NoError(t, q.Push(ctx, seed, world.Rank()))
		require.NoError(t, q.Drain(ctx))
		assert.Equal(t, 1<<depth-1, consumed)
		return q.Close(ctx)
	})
}

// With one record under way at a time, every rank is idle most of the time.
func TestDrainFollowsAChain(t *testing.T) {
	const ranks, laps = 5, 10
	testjob.Each(t, testjob.Placements(), ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		consumed := 0
		q, err := osc.NewQueue(ctx, world, func(q *osc.Queue[int], record []int) error {
			consumed++
			if record[0] == 1 {
				return nil
			}
			return q.Emit([]int{record[0] - 1}, (world.Rank()+1)%ranks)
		})
		require.NoError(t, err)
		if world.Rank() == 0 {
			require.NoError(t, q.Push(ctx, []int{ranks * laps}, 0))
		}
		require.NoError(t, q.Drain(ctx))
		assert.Equal(t, laps, consumed)
		return q.Close(ctx)
	})
}

func TestFailedConsumerFailsDrainEverywhere(t *testing.T) {
	errBroken := errors.New("out of order")
	for _, c := range []struct {
		name, want string
		fail       func(q *osc.Queue[byte]) error
	}{
		{"error", "out of order", func(*osc.Queue[byte]) error { return errBroken }},
		{"panic", "panicked: oh dear", func(*osc.Queue[byte]) error { panic("oh dear") }},
		{"Goexit", "ended its goroutine", func(*osc.Queue[byte]) error { runtime.Goexit(); return nil }},
		{"Push", "only call Emit", func(q *osc.Queue[byte]) error { return q.Push(context.Background(), nil, 0) }},
		{"Drain", "only call Emit", func(q *osc.Queue[byte]) error { return q.Drain(context.Background()) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			testjob.Each(t, testjob.Placements(), 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				q, err := osc.NewQueue(ctx, world, func(q *osc.Queue[byte], _ []byte) error { return c.fail(q) }, osc.QueueSize(128<<10))
				require.NoError(t, err)
				for range 250 {
					require.NoError(t, q.Push(ctx, make([]byte, 4000), 1))
				}
				require.NoError(t, world.Barrier(ctx))
				err = q.Drain(ctx)
				assert.ErrorContains(t, err, c.want)
				if c.name == "error" && world.Rank() == 1 {
					assert.ErrorIs(t, err, errBroken)
				}
				assert.ErrorContains(t, q.Close(ctx), c.want)
				return nil
			})
		})
	}
}

// The consumer is held up, so the pusher must come to a halt long before it has sent all.
func TestFullQueueMakesPushWait(t *testing.T) {
	const recordSize, tooMuch = 1000, 4 << 20
	each(t, placements(), 1, func(r member) {
		gate := make(chan struct{})
		var sizes []int
		q, err := osc.NewQueue(r.ctx, r.world, func(_ *osc.Queue[byte], record []byte) error {
			<-gate
			sizes = append(sizes, len(record))
			return nil
		}, osc.QueueSize(64<<10))
		r.must(err)
		r.must(q.Push(r.ctx, make([]byte, recordSize), 0))

		ctx, cancel := context.WithCancel(r.ctx)
		large := r.blocked("consumer to make room", func() error { return q.Push(ctx, make([]byte, tooMuch), 0) })
		cancel()
		assert.ErrorIs(r, <-large, context.Canceled)
		var pushed atomic.Int64
		small := r.blocked("consumer to make room", func() error {
			for range tooMuch / recordSize {
				if err := q.Push(r.ctx, make([]byte, recordSize), 0); err != nil {
					return err
				}
				pushed.Add(recordSize)
			}
			return nil
		})
		assert.Less(r, pushed.Load(), int64(tooMuch/4))
		close(gate)
		r.must(<-small)
		r.must(q.Close(r.ctx))
		assert.Equal(r, slices.Repeat([]int{recordSize}, 1+tooMuch/recordSize), sizes)
	})
}

func TestCancelledDrain(t *testing.T) {
	each(t, placements(), 3, func(r member) {
		q, err := osc.NewQueue(r.ctx, r.world, func(q *osc.Queue[int], record []int) error { return q.Emit(record, r.next()) })
		r.must(err)
		r.must(q.Push(r.ctx, []int{1}, r.next()))
		if r.me == 1 {
			assert.ErrorIs(r, q.Drain(cancelled()), context.Canceled)
		} else {
			assert.ErrorContains(r, q.Drain(r.ctx), "Drain failed on rank 1")
		}
		assert.ErrorContains(r, q.Close(r.ctx), "Drain failed on rank 1")
	})
}

func TestCloseReportsAFailureThatDrainHasNot(t *testing.T) {
	each(t, placements(), 2, func(r member) {
		q, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[int], []int) error { return errors.New("no thanks") })
		r.must(err)
		r.must(q.Push(r.ctx, nil, 0))
		assert.ErrorContains(r, q.Close(r.ctx), "the consumer failed: no thanks")
	})
}

func TestQueueThatCannotBeUsed(t *testing.T) {
	each(t, placements(), 2, func(r member) {
		consume := func(*osc.Queue[int], []int) error { return nil }
		calls := func(q *osc.Queue[int]) []error {
			return []error{q.Push(r.ctx, nil, 0), q.Emit(nil, 0), q.Drain(r.ctx), q.Close(r.ctx)}
		}
		q, err := osc.NewQueue(r.ctx, r.world, consume)
		r.must(err)
		assert.ErrorContains(r, q.Push(r.ctx, nil, 2), "osc: Push to rank 2: no such rank")
		assert.ErrorContains(r, q.Emit(nil, 2), "osc: Emit to rank 2: no such rank")
		r.must(errors.Join(q.Push(r.ctx, nil, mpi.NoRank), q.Emit(nil, mpi.NoRank), q.Push(r.ctx, nil, 0), q.Close(r.ctx)))
		abandoned, err := osc.NewQueue(r.ctx, r.world, consume)
		r.must(err)
		r.must(abandoned.Push(r.ctx, nil, 0))
		r.must(r.world.Close(r.ctx))
		for i, err := range append(calls(q), calls(abandoned)...) {
			assert.ErrorIs(r, err, mpi.ErrClosed, "call %d", i)
		}
		for _, err := range append(calls(nil), calls(&osc.Queue[int]{})...) {
			assert.ErrorContains(r, err, "nil queue")
		}
	})
}

// Rank 0 gets the news that a launcher would bring, while it waits for a consumer that is stuck.
func TestDeadRankFailsPushAndDrain(t *testing.T) {
	eachJob(t, placements(), 2, func(*testing.T) func(member) {
		done := make(chan struct{})
		return func(r member) {
			q, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[byte], []byte) error { <-done; return nil }, osc.QueueSize(64<<10))
			r.must(err)
			if r.me == 1 {
				r.tell(0)
				<-done
				return
			}
			defer close(done)
			r.hear(1)
			r.must(q.Push(r.ctx, nil, 1))
			push := r.blocked("consumer to make room", func() error { return q.Push(r.ctx, make([]byte, 4<<20), 1) })
			r.owner().RankFailed(1, errors.New("killed"))
			assert.ErrorIs(r, <-push, mpi.ErrPeerFailed)
			assert.ErrorIs(r, q.Drain(r.ctx), mpi.ErrPeerFailed)
			assert.ErrorIs(r, q.Close(r.ctx), mpi.ErrPeerFailed)
		}
	})
}
