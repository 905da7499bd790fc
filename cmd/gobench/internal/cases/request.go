package cases

import (
	"context"

	"github.com/gorun-hpc/mpi/osc"
)

// request times a record that the target's consumer sends back, from the origin's Push until that goroutine has the reply.
func request(r *rank, _ int) (*workload, error) {
	replies := make(chan uint64, 1)
	q, err := osc.NewQueue(r.ctx, r.world, func(q *osc.Queue[uint64], record []uint64) error {
		if r.me == target {
			return q.Emit(record, q.Source())
		}
		replies <- record[0]
		return nil
	})
	w := &workload{ops: 1, run: nothing, check: nothing, close: func() error { return q.Close(r.ctx) }}
	if r.me == target {
		return w, err
	}
	record := make([]uint64, 1)
	var answered int
	w.prepare = func() error {
		answered = 0
		return nil
	}
	w.run = func(steps int) error {
		for s := range steps {
			record[0] = word(r.seed, s)
			if err := q.Push(r.ctx, record, target); err != nil {
				return err
			}
			if err := q.Flush(r.ctx); err != nil {
				return err
			}
			select {
			case reply := <-replies:
				if reply == record[0] {
					answered++
				}
			case <-r.ctx.Done():
				return context.Cause(r.ctx)
			}
		}
		return nil
	}
	w.check = func(steps int) error { return expectCount("the number of right replies", answered, steps) }
	return w, err
}
