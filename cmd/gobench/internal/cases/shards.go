package cases

import (
	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// A wideElement costs its origin one copy, and the worker an atomic sum for each byte.
type wideElement [64]uint8

// shards has both ranks add to every element of each other's small part, so that the worker is the bottleneck.
func shards(r *rank, _ int) (*workload, error) {
	win, err := osc.Allocate[wideElement](r.ctx, r.world, burst)
	if err != nil {
		return nil, err
	}
	other := 1 - r.me
	values, offs := make([]wideElement, burst), make([]int, burst)
	for i := range offs {
		offs[i] = i * 389 % burst // an odd stride meets every element once
	}
	key := func(rank, i int) uint64 { return word(r.seed, rank*burst+i) }
	prepare := func() error {
		clear(win.Local())
		for i := range values {
			fill(values[i][:], key(r.me, i))
		}
		return nil
	}
	run := func(steps int) error {
		for range steps {
			if err := win.Scatter(r.ctx, values, other, offs, mpi.Sum); err != nil {
				return err
			}
		}
		return win.Fence(r.ctx)
	}
	check := func(steps int) error {
		part := win.Local()
		var want wideElement
		for i, off := range offs {
			fill(want[:], key(other, i))
			for b := range want {
				want[b] *= uint8(steps)
			}
			if part[off] != want {
				return wrongAt(off)
			}
		}
		return nil
	}
	// The sums wrap around, so 256 steps would look like none.
	const limit = 255
	return &workload{ops: 2 * burst, limit: limit, prepare: prepare, run: run, check: check, close: func() error { return win.Close(r.ctx) }}, nil
}
