package subarray

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/internal/datatype"
)

// A Shape describes one rank's array in a halo exchange, and its place in the grid.
type Shape struct {
	Type *datatype.Type
	// Dims include Width ghost cells on each side.
	Dims    []int
	Width   int
	Corners bool
	// Sides has the neighbours along each dimension.
	Sides []Sides
}

// Sides are the ranks at the next lower and the next higher coordinate. Beyond an edge they are negative.
type Sides struct{ Low, High int }

// Check says what is wrong with s by itself.
func (s *Shape) Check() error {
	if s.Width < 0 {
		return fmt.Errorf("width %d is negative", s.Width)
	}
	if _, err := countCells(s.Dims, s.Type.Size); err != nil {
		return err
	}
	for dim, extent := range s.Dims {
		if s.Width > extent/3 {
			return fmt.Errorf("width %d is larger than what the ghost cells leave of extent %d in dimension %d", s.Width, extent, dim)
		}
	}
	return nil
}

// A border is what a rank trades with the neighbour in one direction: a face, an edge or a corner.
type border struct {
	neighbour int
	// inner is sent, and ghost received.
	inner, ghost layout
}

// borders returns the borders of the rank self, in the lexical order of their directions. What one rank sends in some
// direction arrives from the opposite one, so two ranks have their common borders in opposite orders.
func (s *Shape) borders(self int) (all []border) {
	if s.Width == 0 {
		return nil
	}
	count := make([]int, len(s.Dims))
	inner, ghost := Box{s.Dims, slices.Clone(count), count}, Box{s.Dims, slices.Clone(count), count}
	// visit chooses the direction from dim on. moved says that it has left the rank's own cells in an earlier dimension.
	var visit func(dim, neighbour int, moved bool)
	visit = func(dim, neighbour int, moved bool) {
		if dim == len(s.Dims) {
			if moved {
				b := border{neighbour: neighbour}
				b.inner.set(inner, s.Type.Size)
				b.ghost.set(ghost, s.Type.Size)
				all = append(all, b)
			}
			return
		}
		extent, width := s.Dims[dim], s.Width
		leave := func(side, innerStart, ghostStart int) {
			if side >= 0 && (s.Corners || !moved) {
				inner.Start[dim], ghost.Start[dim], count[dim] = innerStart, ghostStart, width
				visit(dim+1, neighbour+side-self, true)
			}
		}
		leave(s.Sides[dim].Low, width, 0)
		inner.Start[dim], ghost.Start[dim], count[dim] = width, width, extent-2*width
		visit(dim+1, neighbour, moved)
		leave(s.Sides[dim].High, extent-2*width, extent-width)
	}
	visit(0, self, false)
	return all
}
