package main

import (
	"context"

	"github.com/gorun-hpc/mpi"
)

// A block is one rank's part of the cube. A plain vector has a number for each of its cells, and a padded one also has
// a layer of ghost cells, which stay zero beyond the cube.
type block struct {
	grid *mpi.Grid
	halo *mpi.Halo[float64]
	// origin is where the block begins in the cube.
	origin, extent [3]int
	// interior has the cells that need nothing from another rank.
	interior region
}

// A region has the cells of a block whose coordinates are at least from, and less than to.
type region struct{ from, to [3]int }

// gridFor returns a grid with at most size ranks along each side, or nil on the ranks that this leaves over.
func gridFor(ctx context.Context, world *mpi.Comm, size int) (*mpi.Grid, error) {
	grid, err := mpi.NewGrid(ctx, world, []int{0, 0, 0}, nil)
	if err != nil || grid.Dims()[0] <= size {
		return grid, err
	}
	dims, color := grid.Dims(), 0
	for i := range dims {
		dims[i] = min(dims[i], size)
	}
	if world.Rank() >= dims[0]*dims[1]*dims[2] {
		color = mpi.NoColor
	}
	busy, err := world.Split(ctx, color, 0)
	if err != nil || busy == nil {
		return nil, err
	}
	return mpi.NewGrid(ctx, busy, dims, nil)
}

func newBlock(ctx context.Context, grid *mpi.Grid, size int) (b *block, err error) {
	b = &block{grid: grid}
	dims, padded := grid.Dims(), make([]int, 3)
	for i, x := range grid.Coords() {
		b.origin[i] = x * size / dims[i]
		b.extent[i] = (x+1)*size/dims[i] - b.origin[i]
		padded[i] = b.extent[i] + 2
		b.interior.from[i], b.interior.to[i] = min(x, 1), b.extent[i]
		if x < dims[i]-1 {
			b.interior.to[i] = max(b.extent[i]-1, b.interior.from[i])
		}
	}
	b.halo, err = mpi.NewHalo[float64](ctx, grid, padded, 1, false)
	return b, err
}

func (b *block) padded() []float64 {
	return make([]float64, (b.extent[0]+2)*(b.extent[1]+2)*(b.extent[2]+2))
}

// row returns where a row begins in a plain vector and in a padded one.
func (b *block) row(i, j int) (plain, padded int) {
	return (i*b.extent[1] + j) * b.extent[2], ((i+1)*(b.extent[1]+2)+j+1)*(b.extent[2]+2) + 1
}

// pad copies a plain vector to a padded one.
func (b *block) pad(dst, src []float64) {
	for i := range b.extent[0] {
		for j := range b.extent[1] {
			plain, padded := b.row(i, j)
			copy(dst[padded:], src[plain:][:b.extent[2]])
		}
	}
}

// multiply sets the plain vector dst to the matrix times the padded vector src.
func (b *block) multiply(ctx context.Context, dst, src []float64) error {
	exchange := b.halo.Start(src)
	b.stencil(dst, src, b.interior)
	if _, err := exchange.Wait(ctx); err != nil {
		return err
	}
	// Peel the rest off, two slabs in each dimension.
	rest := region{to: b.extent}
	for i := range 3 {
		low, high := rest, rest
		low.to[i], high.from[i] = b.interior.from[i], b.interior.to[i]
		b.stencil(dst, src, low)
		b.stencil(dst, src, high)
		rest.from[i], rest.to[i] = b.interior.from[i], b.interior.to[i]
	}
	return nil
}

// stencil is multiply for one region.
func (b *block) stencil(dst, src []float64, r region) {
	first, n := r.from[2], r.to[2]-r.from[2]
	if n == 0 {
		return
	}
	line := b.extent[2] + 2
	plane := line * (b.extent[1] + 2)
	for i := r.from[0]; i < r.to[0]; i++ {
		for j := r.from[1]; j < r.to[1]; j++ {
			plain, padded := b.row(i, j)
			stencilRow(dst[plain+first:][:n], src, padded+first, line, plane)
		}
	}
}

// stencilRow fills dst from the cells of src that begin at the offset at. Slices of one length need no bounds checks.
func stencilRow(dst, src []float64, at, line, plane int) {
	n := len(dst)
	below, above := src[at-plane:][:n], src[at+plane:][:n]
	front, back := src[at-line:][:n], src[at+line:][:n]
	left, centre := src[at-1], src[at]
	for k, right := range src[at+1:][:n] {
		dst[k] = 6*centre - ((below[k] + above[k]) + (front[k] + back[k]) + (left + right))
		left, centre = centre, right
	}
}
