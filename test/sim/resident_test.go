package sim

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// The checks look at a resident part behind the worker's back, which they can because that is in this process.
var (
	exposed     sync.Map
	lastExposed atomic.Int64
	expose      = osc.NewProc("expose", func(part []int, _ int, key int64) (_ struct{}) {
		exposed.Store(key, part)
		return
	})
)

// allocate makes a window, and returns this rank's part if that can be seen.
func allocate(ctx context.Context, world *mpi.Comm, n int, resident bool) (*osc.Window[int], []int, error) {
	if !resident {
		w, err := osc.Allocate[int](ctx, world, n)
		return w, w.Local(), err
	}
	w, err := osc.Allocate[int](ctx, world, n, osc.Resident())
	if err != nil {
		return nil, nil, err
	}
	key := lastExposed.Add(1)
	if expose.Call(context.Background(), w, []int64{key}, []struct{}{{}}, world.Rank()) != nil {
		return w, nil, nil // the worker has died, as later calls will say
	}
	part, _ := exposed.LoadAndDelete(key)
	return w, part.([]int), nil
}

type cell struct{ Offset, Value int }

var swap = osc.NewProc("swap", func(part []int, _ int, c cell) int {
	old := part[c.Offset]
	part[c.Offset] = c.Value
	return old
})

func (x access) cells() (cells []cell) {
	for i, v := range x.buf {
		cells = append(cells, cell{x.offs[i], v})
	}
	return cells
}

var procedureKinds = []accessKind{
	{name: "send", writes: true, spaced: true, do: func(ctx context.Context, x access) error {
		return swap.Send(ctx, x.w, x.cells(), x.to)
	}},
	{name: "call", writes: true, reads: true, do: func(ctx context.Context, x access) error {
		return swap.Call(ctx, x.w, x.cells(), x.buf, x.to)
	}},
	{name: "start a call and wait", writes: true, reads: true, do: func(ctx context.Context, x access) error {
		return swap.Icall(x.w, x.cells(), x.buf, x.to).Wait(ctx)
	}},
	{name: "start a gather and wait", reads: true, do: func(ctx context.Context, x access) error {
		return x.w.Igather(x.buf, x.to, x.offs).Wait(ctx)
	}},
}
