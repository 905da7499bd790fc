package mpi

import (
	"context"
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/subarray"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

// A Halo fills the ghost cells of a rank's part of an array with the cells of its neighbours on a [Grid].
// Its messages match no others, and several Halos may be in use at once. It needs no closing: it ends with its grid,
// or when it is dropped.
type Halo[T any] struct {
	owner *rank.Rank
	core  *subarray.Halo
}

var errNilHalo = errors.New("nil or zero halo")

// NewHalo prepares the exchange for a row-major array with one extent in dims for each of g's dimensions. The extents
// include width ghost cells on each side, and must leave at least width inner cells. Without corners only the faces are
// exchanged; with it, so are the edges and corners.
//
// NewHalo is collective. The ranks must agree on T, width and corners, and neighbours on the extents of their common
// face. If they do not, it fails on every rank.
func NewHalo[T any](ctx context.Context, g *Grid, dims []int, width int, corners bool) (*Halo[T], error) {
	core, err := g.newHalo(ctx, datatype.KeyOf[T](), subarray.Shape{Dims: dims, Width: width, Corners: corners})
	if err != nil {
		return nil, err
	}
	return &Halo[T]{g.core().Owner(), core}, nil
}

// Start begins to fill the ghost cells of array, whose length is the product of the extents. Those beyond an edge that
// does not wrap around stay as they are. Until the request has been waited for, the inner cells may only be read, the
// ghost cells that it fills must be left alone, and h cannot be started again. array must be host memory.
//
// Every rank starts the same number of exchanges, each with any array. If one is cancelled or fails, the ghost cells are
// undefined, and h fails from then on, here and on the ranks that come to depend on this one.
func (h *Halo[T]) Start(array []T) Request {
	if h == nil || h.core == nil {
		return failedHalo(errNilHalo)
	}
	started, err := h.core.Start(raw.Bytes(array))
	if err != nil {
		return failedHalo(err)
	}
	return Request{h.owner, started.Request, started.Generation, haloCall}
}

func failedHalo(err error) Request { return Request{pending: pml.Failed(haloCall.nameError(err))} }

const newHaloOp = "NewHalo"

func (g *Grid) newHalo(ctx context.Context, key datatype.Key, shape subarray.Shape) (*subarray.Halo, error) {
	if err := g.check(); err != nil {
		return nil, wrap.Op(newHaloOp, err)
	}
	var h *subarray.Halo
	err := g.completeShape(&shape, key)
	if err == nil {
		h, err = subarray.NewHalo(g.core(), shape)
	}
	// No rank may send to a halo that its neighbour has yet to make.
	err = g.collective(ctx, &coll.Signature{Name: newHaloOp}, err, coll.Barrier)
	if err == nil {
		err = g.agreeOn(ctx, h)
	}
	if err != nil && h != nil {
		h.Discard()
	}
	return h, err
}

// completeShape gives a shape its type, this rank's neighbours and a copy of its extents, and checks it.
func (g *Grid) completeShape(shape *subarray.Shape, key datatype.Key) (err error) {
	shape.Type, err = key.Type()
	if err := first(err, checkLen("dims", len(shape.Dims), len(g.dims)), subarray.CheckIndices(shape.Dims)); err != nil {
		return err
	}
	shape.Dims = slices.Clone(shape.Dims)
	for dim := range g.dims {
		low, high, err := g.Shift(dim, 1)
		if err != nil {
			return err
		}
		shape.Sides = append(shape.Sides, subarray.Sides{Low: low, High: high})
	}
	return shape.Check()
}

// agreeOn has neighbours compare their shapes, and returns the same dispute on every rank if any has found one.
func (g *Grid) agreeOn(ctx context.Context, h *subarray.Halo) error {
	dispute, err := h.Compare(ctx)
	if err != nil {
		// Other ranks may be in the reduction below, and must hear that this one will not come.
		return g.collective(ctx, &coll.Signature{Name: newHaloOp}, err, coll.Barrier)
	}
	finder := []int{g.Size()}
	if dispute != (subarray.Dispute{}) {
		finder[0] = g.Rank()
	}
	err = Allreduce(ctx, g.Comm, finder, finder, Min)
	if err == nil && finder[0] < g.Size() {
		if err = Bcast(ctx, g.Comm, raw.BytesOf(&dispute), finder[0]); err == nil {
			return wrap.Op(newHaloOp, &dispute)
		}
	}
	return wrap.Op(newHaloOp, errors.Unwrap(err)) // in place of the collective's own name
}
