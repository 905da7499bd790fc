package cases

import (
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// napsPerTurn is how often a sleeping target wakes to see whether the origin has finished.
const napsPerTurn = 4

// A oneWayHistogram has all its items on the origin and all its bins on the target, whose CPU time is the figure.
type oneWayHistogram struct {
	*rank
	layout
	offs *buckets[int]
	// Only the target has bins, and serial, which is what they should hold.
	bins, serial []uint64
	free         func() error
}

func newOneWayHistogram(r *rank, bits int) (h *oneWayHistogram, err error) {
	h = &oneWayHistogram{rank: r, layout: layout{uint8(bits)}, offs: newBuckets[int](), free: func() error { return nil }}
	if r.me == target {
		h.serial = make([]uint64, 1<<bits)
		h.bins, h.free, err = hugeSlice[uint64](1 << bits)
	}
	return h, err
}

func residentByScatter(r *rank, bits int) (*workload, error) {
	h, err := newOneWayHistogram(r, bits)
	if err != nil {
		return nil, err
	}
	win, err := osc.Allocate[uint64](r.ctx, r.world, len(h.bins), osc.Resident())
	if err != nil {
		return nil, err
	}
	ones := slices.Repeat([]uint64{1}, exchangeItems)
	run := func(steps int) error {
		if r.me == target {
			return r.sleepUntilTold()
		}
		items := r.input(origin)
		for range steps {
			items = h.bucket(items)
			if err := win.Scatter(r.ctx, ones, target, h.offs[target], mpi.Sum); err != nil {
				return err
			}
		}
		if err := win.Flush(r.ctx, target); err != nil {
			return err
		}
		return mpi.Send[byte](r.ctx, r.world, nil, target, 0)
	}
	check := func(steps int) error {
		if r.me == target {
			if err := win.Get(r.ctx, h.bins, target, 0); err != nil {
				return err
			}
		}
		return h.check(steps)
	}
	w := &workload{ops: exchangeItems, run: run, check: check, close: func() error { return errors.Join(win.Close(r.ctx), h.free()) }}
	// Otherwise Go would return earlier cases' memory in the background, on the target's clock.
	debug.FreeOSMemory()
	return w, errors.Join(touchPages(r, win, target), win.Fence(r.ctx))
}

// sleepUntilTold waits for the origin's message outside the library, like a program with other things to do.
func (r *rank) sleepUntilTold() error {
	for {
		time.Sleep(r.duration / napsPerTurn)
		if _, told, err := mpi.Iprobe[byte](r.world, origin, 0); err != nil {
			return err
		} else if told {
			_, err := mpi.Recv[byte](r.ctx, r.world, nil, origin, 0)
			return err
		}
	}
}

func residentByAlltoallv(r *rank, bits int) (*workload, error) {
	h, err := newOneWayHistogram(r, bits)
	if err != nil {
		return nil, err
	}
	in := newInbox[int]()
	run := func(steps int) error {
		items, bins := r.input(origin), h.bins
		for range steps {
			if r.me == origin {
				items = h.bucket(items)
			}
			if err := in.exchange(r, h.offs); err != nil {
				return err
			}
			for _, off := range in.from[origin] {
				bins[off]++
			}
		}
		return nil
	}
	return &workload{ops: exchangeItems, run: run, check: h.check, close: h.free}, nil
}

// bucket makes a step's items, and returns the rest of the stream.
func (h *oneWayHistogram) bucket(items stream) stream {
	l, offs := h.layout, h.offs[target][:exchangeItems]
	for i := range offs {
		_, offs[i] = l.locate(items.next())
	}
	h.offs[target] = offs
	return items
}

func (h *oneWayHistogram) check(steps int) error {
	if h.me != target {
		return nil
	}
	items := h.input(origin)
	for range steps * exchangeItems {
		_, off := h.locate(items.next())
		h.serial[off]++
	}
	for off, n := range h.bins {
		if n != h.serial[off] {
			return wrongAt(off)
		}
	}
	return nil
}
