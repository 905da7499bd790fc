package sim

import (
	"context"
	"slices"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// In a disrupted job, the first half of a stripe is for updates, which keep their order, and the second for puts and gets.
const half = stripe / 2

// An access is one call on some cells of the origin's stripe. buf holds a new stamp for each.
type access struct {
	w    *osc.Window[int]
	buf  []int
	to   int
	offs []int
}

func (x access) column() osc.Strides {
	return osc.Strides{Count: len(x.buf), Len: 1, Local: 1, Remote: 2}
}

type accessKind struct {
	name string
	// A plain access is a put or a get, a single one takes one cell, and a spaced one every other cell.
	writes, reads, plain, single, spaced bool
	do                                   func(ctx context.Context, x access) error
}

var accessKinds = []accessKind{
	{name: "accumulate", writes: true, do: func(ctx context.Context, x access) error {
		return x.w.Accumulate(ctx, x.buf, x.to, x.offs[0], mpi.Replace)
	}},
	{name: "scatter", writes: true, spaced: true, do: func(ctx context.Context, x access) error {
		return x.w.Scatter(ctx, x.buf, x.to, x.offs, mpi.Replace)
	}},
	{name: "scatter a range", writes: true, do: func(ctx context.Context, x access) error {
		return x.w.Scatter(ctx, x.buf, x.to, x.offs, mpi.Replace)
	}},
	{name: "get-accumulate", writes: true, reads: true, do: func(ctx context.Context, x access) error {
		return x.w.GetAccumulate(ctx, x.buf, x.buf, x.to, x.offs[0], mpi.Replace)
	}},
	{name: "fetch-op", writes: true, reads: true, single: true, do: func(ctx context.Context, x access) (err error) {
		x.buf[0], err = x.w.FetchOp(ctx, x.buf[0], x.to, x.offs[0], mpi.Replace)
		return err
	}},
	{name: "failing compare-swap", reads: true, single: true, do: func(ctx context.Context, x access) (err error) {
		x.buf[0], err = x.w.CompareSwap(ctx, -1, -1, x.to, x.offs[0])
		return err
	}},
	{name: "gather", reads: true, spaced: true, do: func(ctx context.Context, x access) error {
		return x.w.Gather(ctx, x.buf, x.to, x.offs)
	}},
	{name: "put", writes: true, plain: true, do: func(ctx context.Context, x access) error {
		return x.w.Put(ctx, x.buf, x.to, x.offs[0])
	}},
	{name: "get", reads: true, plain: true, do: func(ctx context.Context, x access) error {
		return x.w.Get(ctx, x.buf, x.to, x.offs[0])
	}},
	{name: "put a column", writes: true, plain: true, spaced: true, do: func(ctx context.Context, x access) error {
		return x.w.PutStrided(ctx, x.buf, x.to, x.offs[0], x.column())
	}},
	{name: "get a column", reads: true, plain: true, spaced: true, do: func(ctx context.Context, x access) error {
		return x.w.GetStrided(ctx, x.buf, x.to, x.offs[0], x.column())
	}},
	{name: "start a put and wait", writes: true, plain: true, do: func(ctx context.Context, x access) error {
		return x.w.Iput(x.buf, x.to, x.offs[0]).Wait(ctx)
	}},
	{name: "start a get and wait", reads: true, plain: true, do: func(ctx context.Context, x access) error {
		return x.w.Iget(x.buf, x.to, x.offs[0]).Wait(ctx)
	}},
	{name: "start a get and flush", reads: true, plain: true, do: func(ctx context.Context, x access) error {
		r := x.w.Iget(x.buf, x.to, x.offs[0])
		err := x.w.Flush(ctx, x.to)
		if err != nil {
			_ = r.Wait(ctx) // to get the buffer back
		}
		return err
	}},
}

func (a *actor) accessSome(int) {
	to := a.random.IntN(a.ranks)
	for range 1 + a.random.IntN(4) {
		a.access(to)
	}
}

// access makes one call. A read must see the latest write that succeeded, or a later one that failed.
func (a *actor) access(to int) {
	kind := pick(a.random, accessKinds...)
	if a.resident && a.random.IntN(3) == 0 {
		kind = pick(a.random, procedureKinds...)
	}
	if kind.plain && a.unflushed[to] && !a.resident && !a.flush(a.data, to) {
		return
	}
	a.next(kind.name, a.data, to)
	cells := a.cellsFor(kind)
	r, buf := a.newRecord(len(cells))
	x := access{w: a.windows[a.data], buf: buf, to: to}
	lowest, highest, before := a.issued.lowest[to], a.highest[to], slices.Clone(a.highest[to])
	for _, cell := range cells {
		x.offs = append(x.offs, a.id*stripe+cell)
		if kind.writes {
			highest[cell] = r.stamp
		}
	}
	if kind.plain {
		a.unflushed[to] = kind.writes
	}
	got := make([]int, len(cells))
	if a.call(a.lending(buf, got, func(ctx context.Context) error { return kind.do(ctx, x) })) != nil {
		return
	}
	for i, cell := range cells {
		if kind.reads && (got[i] < lowest[cell] || got[i] > before[cell]) {
			a.failf("cell %d held %d, want %d to %d", cell, got[i], lowest[cell], before[cell])
		}
		if kind.writes {
			got[i] = r.stamp
		}
		lowest[cell], highest[cell] = got[i], got[i]
	}
}

// cellsFor starts all accesses at the same cell, so that they meet.
func (a *actor) cellsFor(kind accessKind) (cells []int) {
	first, count, step := 0, a.length(), 1
	if kind.plain {
		first = half
	}
	if kind.single {
		count = 1
	}
	if kind.spaced {
		count, step = (count+1)/2, 2
	}
	for i := range count {
		cells = append(cells, first+i*step)
	}
	return cells
}
