package cases

import (
	"slices"

	"github.com/gorun-hpc/mpi"
)

// A histogram is a rank's part in counting random items into bins.
type histogram struct {
	*rank
	layout
	bins []uint64
	offs *buckets[int]
}

func newHistogram(r *rank, bits int, bins []uint64) *histogram {
	return &histogram{rank: r, layout: layout{uint8(bits)}, bins: bins, offs: newBuckets[int]()}
}

func histogramByScatter(r *rank, bits int) (*workload, error) {
	win, err := touchedWindow[uint64](r, 1<<bits)
	if err != nil {
		return nil, err
	}
	h := newHistogram(r, bits, win.Local())
	ones := slices.Repeat([]uint64{1}, exchangeItems)
	run := func(steps int) error {
		items := r.input(r.me)
		for range steps {
			items = h.bucket(items)
			for _, to := range r.owners() {
				if err := win.Scatter(r.ctx, ones[:len(h.offs[to])], to, h.offs[to], mpi.Sum); err != nil {
					return err
				}
			}
		}
		return win.Fence(r.ctx)
	}
	return &workload{ops: 2 * exchangeItems, run: run, check: h.check, close: func() error { return win.Close(r.ctx) }}, nil
}

func histogramByAlltoallv(r *rank, bits int) (*workload, error) {
	h := newHistogram(r, bits, touchedSlice[uint64](1<<bits))
	in := newInbox[int]()
	run := func(steps int) error {
		items, bins := r.input(r.me), h.bins
		for range steps {
			items = h.bucket(items)
			if err := in.exchange(r, h.offs); err != nil {
				return err
			}
			for _, offs := range in.from {
				for _, off := range offs {
					bins[off]++
				}
			}
		}
		return nil
	}
	return &workload{ops: 2 * exchangeItems, run: run, check: h.check}, nil
}

// bucket sorts a step's items by their owners, and returns the rest of the stream.
func (h *histogram) bucket(items stream) stream {
	l, offs := h.layout, h.offs
	offs.reset()
	for range exchangeItems {
		offs.add(l.locate(items.next()))
	}
	return items
}

// check takes both ranks' items out again, which must leave every bin empty.
func (h *histogram) check(steps int) error {
	for rank := range 2 {
		items := h.input(rank)
		for range steps * exchangeItems {
			if owner, off := h.locate(items.next()); owner == h.me {
				h.bins[off]--
			}
		}
	}
	for off, left := range h.bins {
		if left != 0 {
			return wrongAt(off)
		}
	}
	return nil
}
