package cases

import (
	"fmt"

	"github.com/gorun-hpc/mpi/osc"
)

// An indexGather is a rank's part in reading random elements of a distributed table.
type indexGather struct {
	*rank
	layout
	// places says where in results each of the values belongs.
	offs, places *buckets[int]
	values       *buckets[uint64]
	// results holds the latest step's elements in the order of their indices, and sum adds up those of the whole batch.
	results []uint64
	sum     uint64
}

func newIndexGather(r *rank, bits int, table []uint64) *indexGather {
	g := &indexGather{
		rank: r, layout: layout{uint8(bits)}, offs: newBuckets[int](), places: newBuckets[int](),
		values: newBuckets[uint64](), results: make([]uint64, exchangeItems),
	}
	for off := range table {
		table[off] = g.element(r.me, off)
	}
	return g
}

func (g *indexGather) element(owner, off int) uint64 { return mix(word(0, g.global(owner, off))) }

func gatherByWindow(r *rank, bits int) (*workload, error) {
	win, err := touchedWindow[uint64](r, 1<<bits)
	if err != nil {
		return nil, err
	}
	g := newIndexGather(r, bits, win.Local())
	w := g.workload(func() error {
		var requests [2]osc.Request
		for i, from := range r.owners() {
			requests[i] = win.Igather(g.values[from], from, g.offs[from])
		}
		return osc.WaitAll(r.ctx, requests[:]...)
	})
	w.close = func() error { return win.Close(r.ctx) }
	return w, win.Fence(r.ctx)
}

func gatherByAlltoallv(r *rank, bits int) (*workload, error) {
	table := make([]uint64, 1<<bits)
	g := newIndexGather(r, bits, table)
	asked, replies := newInbox[int](), newBuckets[uint64]()
	return g.workload(func() error {
		if err := asked.exchange(r, g.offs); err != nil {
			return err
		}
		resizeLike(replies, asked.from)
		for to, offs := range asked.from {
			reply := replies[to]
			for i, off := range offs {
				reply[i] = table[off]
			}
		}
		return deliver(r, replies, g.values)
	}), nil
}

// workload takes the function that fills values with the elements at offs.
func (g *indexGather) workload(fetch func() error) *workload {
	run := func(steps int) error {
		indices := g.input(g.me)
		g.sum = 0
		for range steps {
			indices = g.bucket(indices)
			if err := fetch(); err != nil {
				return err
			}
			g.collect()
		}
		return nil
	}
	return &workload{ops: 2 * exchangeItems, run: run, check: g.check}
}

// bucket sorts a step's indices by their owners, and returns the rest of the stream.
func (g *indexGather) bucket(indices stream) stream {
	l, offs, places := g.layout, g.offs, g.places
	offs.reset()
	places.reset()
	for i := range exchangeItems {
		owner, off := l.locate(indices.next())
		offs.add(owner, off)
		places.add(owner, i)
	}
	resizeLike(g.values, offs)
	return indices
}

func (g *indexGather) collect() {
	results, sum := g.results, g.sum
	for owner, places := range g.places {
		for i, value := range g.values[owner] {
			results[places[i]] = value
			sum += value
		}
	}
	g.sum = sum
}

// check compares the last step element by element, and the others by their sum.
func (g *indexGather) check(steps int) error {
	indices := g.input(g.me)
	var sum uint64
	for s := range steps {
		for i, got := range g.results {
			want := g.element(g.locate(indices.next()))
			if s == steps-1 && got != want {
				return wrongAt(i)
			}
			sum += want
		}
	}
	if g.sum != sum {
		return fmt.Errorf("%w in a step before the last", errWrong)
	}
	return nil
}
