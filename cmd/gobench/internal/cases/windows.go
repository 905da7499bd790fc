package cases

import (
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// oneSided returns a window in which only the target has memory, n elements of it,
// and a workload that so far only closes it.
func oneSided[T any](r *rank, n int) (*osc.Window[T], *workload, error) {
	if r.me != target {
		n = 0
	}
	win, err := osc.Allocate[T](r.ctx, r.world, n)
	return win, &workload{ops: 1, run: nothing, check: nothing, close: func() error { return win.Close(r.ctx) }}, err
}

func put(r *rank, size int) (*workload, error) {
	win, w, err := oneSided[byte](r, size)
	if r.me == target {
		w.check = func(int) error { return expect(win.Local(), r.seed) }
		return w, err
	}
	buf := newBuffer(size)
	w.prepare = func() error {
		fill(buf, r.seed)
		return nil
	}
	w.run = func(steps int) (err error) {
		for s := 0; s < steps && err == nil; s++ {
			err = win.Put(r.ctx, buf, target, 0)
			if err == nil {
				err = win.Flush(r.ctx, target)
			}
		}
		return err
	}
	return w, err
}

func get(r *rank, size int) (*workload, error) {
	win, w, err := oneSided[byte](r, size)
	if r.me == target {
		w.prepare = func() error {
			fill(win.Local(), r.seed)
			return nil
		}
		return w, err
	}
	buf := newBuffer(size)
	w.run = func(steps int) (err error) {
		for s := 0; s < steps && err == nil; s++ {
			err = win.Get(r.ctx, buf, target, 0)
		}
		return err
	}
	w.check = func(int) error { return expect(buf, r.seed) }
	return w, err
}

func fetchAdd(r *rank, _ int) (*workload, error) {
	win, w, err := oneSided[uint64](r, 1)
	var added int
	var fetched uint64
	w.check = func(steps int) error {
		added += steps
		if r.me == target {
			return expectCount("the counter", int(win.Local()[0]), added)
		}
		return expectCount("the last value fetched", int(fetched), added-1)
	}
	if r.me == origin {
		w.run = func(steps int) (err error) {
			for s := 0; s < steps && err == nil; s++ {
				fetched, err = win.FetchOp(r.ctx, 1, target, 0, mpi.Sum)
			}
			return err
		}
	}
	return w, err
}

func busy(r *rank, _ int) (*workload, error) {
	const warmUp = 16
	w, err := fetchAdd(r, 0)
	if err == nil {
		err = r.batch(w, warmUp, new(tally))
	}
	w.once, w.lead = true, r.duration/20
	if r.me == target {
		w.run = func(int) error {
			compute(r.duration)
			return nil
		}
	}
	return w, err
}

// compute keeps a core busy without calling the library.
func compute(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}
