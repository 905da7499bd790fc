package subarray

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/pml"
)

// A Dispute is a disagreement between two neighbours, or none if it is zero. It has no pointers, so that a collective
// can carry it.
type Dispute struct {
	onType bool
	length uint8
	text   [254]byte
}

// Error implements error.
func (d *Dispute) Error() string { return string(d.text[:d.length]) }

// Is makes a dispute on the element type match pml.ErrType.
func (d *Dispute) Is(target error) bool { return d.onType && target == pml.ErrType }

// terms are what a rank states to a neighbour, one on each line.
type terms [termCount]string

const (
	termLayout = iota
	termWidth
	termCorners
	termFace
	termTypeName
	termCount
)

// terms returns what a neighbour along dim must have in common with s.
func (s *Shape) terms(dim int) terms {
	face := make([]string, len(s.Dims))
	for i, extent := range s.Dims {
		face[i] = strconv.Itoa(extent)
	}
	face[dim] = "_"
	return terms{
		termLayout: fmt.Sprint(s.Type.Size, s.Type.Layout), termWidth: strconv.Itoa(s.Width), termCorners: strconv.FormatBool(s.Corners),
		termFace: fmt.Sprint(face), termTypeName: s.Type.Name,
	}
}

// Compare checks h's shape against those of its lower neighbours, and shows it to the higher ones. Every rank calls it
// once all have called NewHalo. Since a grid is connected, all agree unless one of them finds a dispute.
func (h *Halo) Compare(ctx context.Context) (found Dispute, err error) {
	h.engine.Lock()
	defer h.engine.Unlock()
	for dim, sides := range h.shape.Sides {
		ours := h.shape.terms(dim)
		stated, err := h.shift(ctx, strings.Join(ours[:], "\n"), sides)
		if err != nil {
			h.announce(err)
			return Dispute{}, err
		}
		if sides.Low >= 0 && found.length == 0 {
			var theirs terms
			copy(theirs[:], strings.SplitN(stated, "\n", termCount))
			found = dispute(sides.Low, h.comm.Rank(), theirs, ours)
		}
	}
	return found, nil
}

// shift sends text to the higher side, and returns that of the lower side.
func (h *Halo) shift(ctx context.Context, text string, sides Sides) (string, error) {
	var stated []byte
	var requests [2]*pml.Request
	var failure error
	if sides.Low >= 0 {
		requests[0] = h.channel.ReceiveInto(h.comm.Peer(sides.Low), h.pattern(sides.Low), func(size int) []byte {
			stated = make([]byte, size)
			return stated
		})
	}
	if sides.High >= 0 {
		requests[1], failure = h.channel.Send(h.comm.Peer(sides.High), h.envelope(), []byte(text))
		h.engine.Push()
	}
	for _, r := range requests {
		if r == nil {
			continue
		}
		if failure != nil {
			r.Cancel(failure)
		}
		_, err := r.Wait(ctx, r.Generation())
		failure = cmp.Or(failure, err)
	}
	return string(stated), failure
}

// dispute compares the terms of two ranks.
func dispute(a, b int, ofA, ofB terms) (d Dispute) {
	var what string
	var shown int
	switch {
	case ofA[termLayout] != ofB[termLayout]:
		what, shown, d.onType = "the element type", termTypeName, true
	case ofA[termWidth] != ofB[termWidth]:
		what, shown = "the width", termWidth
	case ofA[termCorners] != ofB[termCorners]:
		what, shown = "corners", termCorners
	case ofA[termFace] != ofB[termFace]:
		what, shown = "the extents of their common face", termFace
	default:
		return d
	}
	d.length = uint8(copy(d.text[:], fmt.Sprintf("ranks %d and %d disagree on %s: %s against %s", a, b, what, ofA[shown], ofB[shown])))
	return d
}
