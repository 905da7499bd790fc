package main

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// A tile is one rank's part of the plate, with a halo of one cell around it. All tiles have the
// same shape, so an offset means the same on every rank. Cells beyond the plate stay cold.
type tile struct {
	grid                  *mpi.Grid
	up, down, left, right int // the neighbours, or mpi.NoRank

	size, height, width int
	stride              int // from one row to the next

	// The window holds two planes, which begin at the offsets now and next. With one,
	// a neighbour that is a step ahead would overwrite a halo that is still in use.
	window    *osc.Window[float64]
	now, next int
}

func newTile(ctx context.Context, grid *mpi.Grid, size int) (t *tile, err error) {
	dims := grid.Dims()
	t = &tile{grid: grid, size: size, height: (size + dims[0] - 1) / dims[0], width: (size + dims[1] - 1) / dims[1]}
	t.stride = t.width + 2
	t.next = (t.height + 2) * t.stride
	t.up, t.down, err = grid.Shift(0, 1)
	if err != nil {
		return nil, err
	}
	t.left, t.right, err = grid.Shift(1, 1)
	if err != nil {
		return nil, err
	}
	t.window, err = osc.Allocate[float64](ctx, grid.Comm, 2*t.next)
	if err != nil {
		return nil, err
	}
	top, left, rows, columns := t.extent(grid.Rank())
	cells := t.window.Local()
	for y := range rows {
		for x := range columns {
			cells[t.at(y, x)] = initial(top+y, left+x, size)
		}
	}
	return t, nil
}

// extent returns where a rank's tile begins, and how much of it lies on the plate.
func (t *tile) extent(rank int) (top, left, rows, columns int) {
	coords := t.grid.CoordsOf(rank)
	top, left = min(coords[0]*t.height, t.size), min(coords[1]*t.width, t.size)
	return top, left, min(t.height, t.size-top), min(t.width, t.size-left)
}

// at returns a cell's offset in the current plane. The halo is at -1, and at height or width.
func (t *tile) at(y, x int) int { return t.now + (y+1)*t.stride + x + 1 }

// exchange fills all halos. At the plate's edge the neighbour is mpi.NoRank, and the put does nothing.
func (t *tile) exchange(ctx context.Context) error {
	w, cells := t.window, t.window.Local()
	column := osc.Strides{Count: t.height, Len: 1, Local: t.stride, Remote: t.stride}
	return errors.Join(
		w.Put(ctx, cells[t.at(0, 0):][:t.width], t.up, t.at(t.height, 0)),
		w.Put(ctx, cells[t.at(t.height-1, 0):][:t.width], t.down, t.at(-1, 0)),
		w.PutStrided(ctx, cells[t.at(0, 0):], t.left, t.at(0, t.width), column),
		w.PutStrided(ctx, cells[t.at(0, t.width-1):], t.right, t.at(0, -1), column),
		w.Fence(ctx),
	)
}

// step makes each cell the mean of itself and its four neighbours.
func (t *tile) step() {
	_, _, rows, columns := t.extent(t.grid.Rank())
	cells := t.window.Local()
	for y := range rows {
		for i := t.at(y, 0); i < t.at(y, columns); i++ {
			cells[i-t.now+t.next] = (cells[i] + cells[i-t.stride] + cells[i+t.stride] + cells[i-1] + cells[i+1]) / 5
		}
	}
	t.now, t.next = t.next, t.now
}

// collect has rank 0 get every tile into its place on the plate.
func (t *tile) collect(ctx context.Context) ([]float64, error) {
	if err := t.window.Fence(ctx); err != nil || t.grid.Rank() != 0 {
		return nil, err
	}
	plate := make([]float64, t.size*t.size)
	for rank := range t.grid.Size() {
		top, left, rows, columns := t.extent(rank)
		if rows == 0 || columns == 0 {
			continue
		}
		block := osc.Strides{Count: rows, Len: columns, Local: t.size, Remote: t.stride}
		if err := t.window.GetStrided(ctx, plate[top*t.size+left:], rank, t.at(0, 0), block); err != nil {
			return nil, err
		}
	}
	return plate, nil
}
