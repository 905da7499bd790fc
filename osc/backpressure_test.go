package osc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

const fullQueue = "consumer to make room"

func withBuffer(size string, setups []setup) (all []setup) {
	for _, s := range setups {
		all = append(all, setup{s.With("buffer="+size, mpitest.Setting(settings.DPUBuffer, size)), s.maker})
	}
	return all
}

func (r member) report() *trace.Stats {
	defer r.stall()()
	return r.owner().Report()
}

func (r member) says(text string) {
	r.Helper()
	r.until(func() bool { return strings.Contains(r.owner().Describe(), text) })
}

// pushNumbered pushes count records of 1 KiB, each with its number.
func pushNumbered(ctx context.Context, q *osc.Queue[int], to, count int) (err error) {
	record := make([]int, 128)
	for ; record[0] < count && err == nil; record[0]++ {
		err = q.Push(ctx, record, to)
	}
	return err
}

// inOrder returns a consumer of numbered records that waits for a gate, and its counts by source.
func inOrder(n int, gate <-chan struct{}) (func(*osc.Queue[int], []int) error, []int) {
	next := make([]int, n)
	return func(q *osc.Queue[int], record []int) error {
		<-gate
		if next[q.Source()]++; record[0] != next[q.Source()]-1 {
			return fmt.Errorf("record %d of rank %d came in place of %d", record[0], q.Source(), next[q.Source()]-1)
		}
		return nil
	}, next
}

func opened() chan struct{} {
	gate := make(chan struct{})
	close(gate)
	return gate
}

// Every rank's first queue is stalled and has used up the worker's memory. A second queue has to work all the same.
func TestAWorkerThatIsOutOfMemoryLosesAndHoldsUpNothing(t *testing.T) {
	const ranks, count = 3, 800
	each(t, slices.Concat(withBuffer("0", placements()), withBuffer("300K", placements()[:3])), ranks, func(r member) {
		gate := make(chan struct{})
		slow, slowCounts := inOrder(ranks, gate)
		quick, quickCounts := inOrder(ranks, opened())
		stalled, err := osc.NewQueue(r.ctx, r.world, slow, osc.QueueSize(32<<10))
		r.must(err)
		flowing, err := osc.NewQueue(r.ctx, r.world, quick, osc.QueueSize(32<<10))
		r.must(err)
		pushes := make(chan error, ranks)
		for to := range ranks {
			go func() { pushes <- pushNumbered(r.ctx, stalled, to, count) }()
		}
		r.until(func() bool { return strings.Count(r.owner().Describe(), fullQueue) == ranks })
		r.must(errors.Join(pushNumbered(r.ctx, flowing, r.next(), count), flowing.Close(r.ctx)))
		assert.Equal(r, count, quickCounts[r.previous()])

		close(gate)
		for range ranks {
			r.must(<-pushes)
		}
		r.must(stalled.Close(r.ctx))
		assert.Equal(r, slices.Repeat([]int{count}, ranks), slowCounts)
		// Beyond the cap, each of the two queues may have one pack.
		buffer := r.report().Buffer
		assert.LessOrEqual(r, buffer.Peak, buffer.Limit+2*(33<<10))
	})
}

// Each stream alone would take half a mebibyte.
func TestAnOriginsPacksAreCappedInTotal(t *testing.T) {
	const queues, count = 100, 700
	each(t, placements()[:1], 1, func(r member) {
		gate := make(chan struct{})
		var pushed atomic.Int64
		all, pushes := make([]*osc.Queue[byte], queues), make(chan error, queues)
		for i := range all {
			q, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[byte], []byte) error { <-gate; return nil }, osc.QueueSize(32<<10))
			r.must(err)
			all[i] = q
		}
		for _, q := range all {
			go func() {
				var err error
				for i := 0; i < count && err == nil; i++ {
					err = q.Push(r.ctx, make([]byte, 1<<10), 0)
					pushed.Add(1 << 10)
				}
				pushes <- err
			}()
		}
		r.until(func() bool { return strings.Count(r.owner().Describe(), fullQueue) == queues })
		assert.Less(r, pushed.Load(), int64(28<<20+queues*32<<10))

		consume, counts := inOrder(1, opened())
		flowing, err := osc.NewQueue(r.ctx, r.world, consume)
		r.must(err)
		r.must(errors.Join(pushNumbered(r.ctx, flowing, 0, count), flowing.Close(r.ctx)))
		assert.Equal(r, []int{count}, counts)

		close(gate)
		for range all {
			r.must(<-pushes)
		}
		for _, q := range all {
			r.must(q.Close(r.ctx))
		}
	})
}

// Rank 0 pushes small records. Rank 1 makes large ones of them, which the later ranks pass on to the last, which is stuck.
func TestASlowEndHoldsAPipelineBack(t *testing.T) {
	const count, size = 1000, 32 << 10
	for _, c := range []struct{ ranks, queues int }{{3, 1}, {4, 1}, {4, 3}} {
		t.Run(fmt.Sprint(c.queues, " queues"), func(t *testing.T) {
			setups := placements()
			if c.ranks > 3 {
				setups = []setup{setups[0], setups[len(setups)-1]}
			}
			eachJob(t, setups, c.ranks, func(*testing.T) func(member) {
				gate := make(chan struct{})
				return func(r member) {
					queues, large, last, arrived := make([]*osc.Queue[byte], c.queues), make([]byte, size), r.n-1, 0
					for i := range queues {
						var err error
						queues[i], err = osc.NewQueue(r.ctx, r.world, func(*osc.Queue[byte], []byte) error {
							if r.me < last {
								return queues[r.me%c.queues].Emit(large, r.me+1)
							}
							<-gate
							arrived++
							return nil
						}, osc.QueueSize(128<<10))
						r.must(err)
					}
					r.barrier()
					switch r.me {
					case 0:
						for range count {
							r.must(queues[0].Push(r.ctx, nil, 1))
						}
					case 1:
						r.hear(2)
						r.says("takes no pushed records")
						close(gate)
					case 2:
						if r.me < last {
							r.says("most for rank 3's " + fullQueue)
						}
						r.tell(1)
					}
					for _, q := range queues {
						r.must(q.Drain(r.ctx))
					}
					assert.Less(r, r.report().Queues.Emitted.Peak, 3*client.MaxBacklog)
					assert.Equal(r, r.me/last*count, arrived)
					for _, q := range queues {
						r.must(q.Close(r.ctx))
					}
				}
			})
		})
	}
}

// Every rank is congested, and waits for the others to take what it has emitted.
func TestCongestedRanksStillTakeEmittedRecords(t *testing.T) {
	const ranks, count, size = 3, 3, 3 * client.MaxBacklog / 2
	each(t, []setup{placements()[0], placements()[len(placements())-1]}, ranks, func(r member) {
		arrived := 0
		q, err := osc.NewQueue(r.ctx, r.world, func(q *osc.Queue[byte], record []byte) error {
			if len(record) == 0 {
				return q.Emit(make([]byte, size), r.next())
			}
			arrived++
			return nil
		}, osc.QueueSize(64<<10))
		r.must(err)
		for range count {
			r.must(q.Push(r.ctx, nil, r.next()))
		}
		r.must(q.Close(r.ctx))
		assert.Equal(r, count, arrived)
		// The next pushed record is taken only once the backlog is down to half its cap.
		assert.Less(r, r.report().Queues.Emitted.Peak, size+client.MaxBacklog)
	})
}

// Rank 0 gets the news that a launcher would bring.
func TestADeadRanksPauseEnds(t *testing.T) {
	eachJob(t, placements()[:1], 3, func(*testing.T) func(member) {
		done := make(chan struct{})
		return func(r member) {
			var consumed atomic.Int64
			q, err := osc.NewQueue(r.ctx, r.world, func(q *osc.Queue[byte], record []byte) error {
				switch {
				case r.me == 2:
					<-done
				case r.me == 1:
					return errors.Join(q.Emit(make([]byte, 2*client.MaxBacklog), 2), q.Emit(nil, 2))
				case len(record) == 0:
					return q.Emit(nil, 1)
				}
				consumed.Add(1)
				return nil
			}, osc.QueueSize(64<<10))
			r.must(err)
			if r.me != 0 {
				<-done
				return
			}
			defer close(done)
			r.must(q.Push(r.ctx, nil, 0))
			r.says("wait in rank 1")
			r.must(errors.Join(q.Push(r.ctx, []byte{1}, 0), q.Flush(r.ctx)))
			assert.Zero(r, consumed.Load())
			r.owner().RankFailed(1, errors.New("killed"))
			r.until(func() bool { return consumed.Load() == 1 })
		}
	})
}

func TestASlowConsumerIsNamed(t *testing.T) {
	eachJob(t, placements(), 3, func(*testing.T) func(member) {
		gate, blocked := make(chan struct{}), make(chan struct{})
		return func(r member) {
			consume, _ := inOrder(r.n, gate)
			q, err := osc.NewQueue(r.ctx, r.world, consume, osc.QueueSize(32<<10))
			r.must(err)
			switch r.me {
			case 0:
				push := r.blocked("rank 2's "+fullQueue, func() error { return pushNumbered(r.ctx, q, 2, 2000) })
				close(blocked)
				r.must(<-push)
			case 2:
				<-blocked
				r.says("consumer has not returned from a record of rank 0")
				close(gate)
			}
			r.must(q.Close(r.ctx))
			switch report := r.report(); r.me {
			case 0:
				if assert.Len(r, report.Stalls, 1) {
					assert.Equal(r, 2, report.Stalls[0].On)
					assert.Positive(r, report.Stalls[0].Consumer)
				}
			case 1:
				assert.Equal(r, trace.Fill{Limit: 32 << 10}, report.Queues.Unread)
			case 2:
				assert.Greater(r, report.Queues.Unread.Peak, 8<<10, "over half the queue was taken, in two batches at most")
				assert.Positive(r, report.Queues.Consuming)
			}
		}
	})
}

// The backlog of one queue cannot leave until a record of the other has been consumed.
func TestAConsumerThatNeverEmitsIsNotHeldBack(t *testing.T) {
	each(t, placements()[:1], 1, func(r member) {
		gate := make(chan struct{})
		control, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[byte], []byte) error { close(gate); return nil })
		r.must(err)
		data, err := osc.NewQueue(r.ctx, r.world, func(q *osc.Queue[byte], record []byte) (err error) {
			if len(record) == 0 {
				err = q.Emit(make([]byte, 2*client.MaxBacklog), 0)
				<-gate
			}
			return err
		}, osc.QueueSize(64<<10))
		r.must(err)
		r.must(data.Push(r.ctx, nil, 0))
		r.says("takes no pushed records")
		r.must(errors.Join(control.Push(r.ctx, nil, 0), control.Close(r.ctx), data.Close(r.ctx)))
	})
}

func TestAConsumerIsNotHeldBackForWhatOthersEmitWhileItRuns(t *testing.T) {
	each(t, placements()[:1], 1, func(r member) {
		taken, gate := make(chan struct{}), make(chan struct{})
		sink, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[byte], []byte) error { taken <- struct{}{}; return nil })
		r.must(err)
		stuck, err := osc.NewQueue(r.ctx, r.world, func(*osc.Queue[byte], []byte) error { <-gate; return nil }, osc.QueueSize(64<<10))
		r.must(err)
		r.must(sink.Push(r.ctx, nil, 0))
		r.until(func() bool { return sink.Source() == 0 })
		r.must(stuck.Emit(make([]byte, 2*client.MaxBacklog), 0))
		r.must(sink.Push(r.ctx, nil, 0))
		<-taken
		<-taken
		close(gate)
		r.must(errors.Join(sink.Close(r.ctx), stuck.Close(r.ctx)))
	})
}
