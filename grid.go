package mpi

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/internal/coll"
)

// A Grid is a communicator whose ranks lie on a Cartesian grid, with the last coordinate varying fastest.
// It comes from [NewGrid] or [Grid.Sub].
type Grid struct {
	// Comm is the grid's own communicator, to pass to [Send] and the like. Closing it closes the grid.
	*Comm
	dims     []int
	periodic []bool
}

var errNilGrid = errors.New("nil or zero grid")

// NewGrid lays c's ranks, keeping their numbers, on a grid with a communicator of its own. It is collective.
//
// The product of dims must be c's size. Dimensions given as 0 are chosen to make it so, as evenly
// as possible and the largest first. periodic says which dimensions wrap around; nil means none.
func NewGrid(ctx context.Context, c *Comm, dims []int, periodic []bool) (*Grid, error) {
	g := &Grid{periodic: make([]bool, len(dims))}
	err := first(checkOnHost("dims", dims), checkOnHost("periodic", periodic))
	if err == nil {
		copy(g.periodic, periodic)
		g.dims, err = completeDims(dims, max(c.Size(), 1))
	}
	if err == nil && periodic != nil {
		err = checkLen("periodic", len(periodic), len(dims))
	}
	sig := coll.Signature{Kind: coll.KindGrid, Len: digestFlags(g.periodic)}
	for _, extent := range g.dims {
		sig.Len = coll.Digest(sig.Len, extent)
	}
	g.Comm, err = c.split(ctx, &sig, err, 0, 0)
	if err != nil {
		return nil, err
	}
	return g, nil
}

func digestFlags(flags []bool) (digest int) {
	for i, set := range flags {
		if set {
			digest = coll.Digest(digest, i)
		}
	}
	return digest
}

// completeDims returns dims with its zeros replaced, so that the product is size.
func completeDims(dims []int, size int) ([]int, error) {
	rest, open := size, 0
	for _, extent := range dims {
		switch {
		case extent == 0:
			open++
		case extent > 0 && rest%extent == 0:
			rest /= extent
		default:
			return nil, fmt.Errorf("%d ranks do not fill a grid of dimensions %v", size, dims)
		}
	}
	factors, ok := evenFactors(rest, open, rest)
	if !ok {
		return nil, fmt.Errorf("%d ranks do not fit a grid of dimensions %v", size, dims)
	}
	dims = slices.Clone(dims)
	for i := range dims {
		if dims[i] == 0 {
			dims[i], factors = factors[0], factors[1:]
		}
	}
	return dims, nil
}

// evenFactors splits n into count factors of at most limit, in descending order, with the largest as small as possible.
func evenFactors(n, count, limit int) ([]int, bool) {
	if n == 1 || count == 0 {
		return slices.Repeat([]int{1}, count), n == 1
	}
	for factor := 2; factor <= min(n, limit); factor++ {
		if n%factor != 0 {
			continue
		}
		if rest, ok := evenFactors(n/factor, count-1, factor); ok {
			return append([]int{factor}, rest...), true
		}
	}
	return nil, false
}

func (g *Grid) check() error {
	if g == nil || !g.valid() {
		return errNilGrid
	}
	return nil
}

// Dims returns the number of ranks along each dimension.
func (g *Grid) Dims() []int {
	if g == nil {
		return nil
	}
	return slices.Clone(g.dims)
}

// Coords returns this rank's coordinates.
func (g *Grid) Coords() []int {
	if g == nil {
		return nil
	}
	return g.CoordsOf(g.Rank())
}

// CoordsOf returns the coordinates of a rank, or nil if the grid has no such rank.
func (g *Grid) CoordsOf(rank int) []int {
	if g == nil || rank < 0 || rank >= g.Size() {
		return nil
	}
	coords := make([]int, len(g.dims))
	for i, extent := range slices.Backward(g.dims) {
		coords[i], rank = rank%extent, rank/extent
	}
	return coords
}

// RankAt returns the rank at the given coordinates, which wrap around in periodic dimensions. Beyond any other edge lies NoRank.
func (g *Grid) RankAt(coords ...int) (int, error) {
	if err := first(g.check(), checkLen("coords", len(coords), len(g.Dims())), checkOnHost("coords", coords)); err != nil {
		return NoRank, wrap.Op("RankAt", err)
	}
	rank := 0
	for dim, x := range coords {
		x = g.step(dim, 0, x)
		if x == NoRank {
			return NoRank, nil
		}
		rank = rank*g.dims[dim] + x
	}
	return rank, nil
}

// step returns the coordinate that lies by places from x along a dimension, or NoRank.
func (g *Grid) step(dim, x, by int) int {
	extent := g.dims[dim]
	if g.periodic[dim] {
		return (x + by%extent + extent) % extent
	}
	if by < -x || by >= extent-x {
		return NoRank
	}
	return x + by
}

// Shift returns the ranks that this one receives from and sends to when data moves by places along
// the dimension dim. Beyond an edge that does not wrap around lies NoRank, which [Sendrecv] accepts.
func (g *Grid) Shift(dim, by int) (src, dst int, err error) {
	err = g.check()
	if err == nil && (dim < 0 || dim >= len(g.dims)) {
		err = fmt.Errorf("no dimension %d in a grid of %d", dim, len(g.dims))
	}
	if err != nil {
		return NoRank, NoRank, wrap.Op("Shift", err)
	}
	stride := 1
	for _, extent := range g.dims[dim+1:] {
		stride *= extent
	}
	x := g.Rank() / stride % g.dims[dim]
	neighbour := func(by int) int {
		if y := g.step(dim, x, by); y != NoRank {
			return g.Rank() + (y-x)*stride
		}
		return NoRank
	}
	return neighbour(-by), neighbour(by), nil
}

// Sub divides g into grids of the dimensions for which keep is true, such as
// its rows or its columns, and returns this rank's. It is collective.
func (g *Grid) Sub(ctx context.Context, keep ...bool) (*Grid, error) {
	if err := g.check(); err != nil {
		return nil, wrap.Op("Sub", err)
	}
	sub, color := &Grid{}, 0
	err := checkOnHost("keep", keep)
	if err != nil {
		keep = nil
	}
	err = first(err, checkLen("keep", len(keep), len(g.dims)))
	for dim, x := range g.Coords() {
		if err == nil && keep[dim] {
			sub.dims, sub.periodic = append(sub.dims, g.dims[dim]), append(sub.periodic, g.periodic[dim])
		} else {
			color = color*g.dims[dim] + x
		}
	}
	sub.Comm, err = g.split(ctx, &coll.Signature{Kind: coll.KindSubgrid, Len: digestFlags(keep)}, err, color, 0)
	if err != nil {
		return nil, err
	}
	return sub, nil
}
