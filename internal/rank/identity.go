package rank

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/boot/stacks"
)

// An origin is the application's call that has made a communicator.
type origin struct {
	stacks.Call
	// ordinal counts, from 1, the communicators that this rank has made there.
	ordinal int
}

func (o origin) String() string {
	if o.ordinal > 1 {
		return fmt.Sprintf("%v, no. %d from there", o.Call, o.ordinal)
	}
	return o.Call.String()
}

// originDepth is more frames than lie between any constructor's caller and here.
const originDepth = 14

// origins is what a rank knows of the calls that have made communicators.
type origins struct {
	// calls spares a loop the cost of naming the same frames again.
	calls map[[originDepth]uintptr]stacks.Call
	made  map[stacks.Call]int
}

// here returns the origin of a communicator that the calling goroutine is making.
func (r *Rank) here() origin {
	o := &r.origins
	if o.calls == nil {
		o.calls, o.made = map[[originDepth]uintptr]stacks.Call{}, map[stacks.Call]int{}
	}
	var callers [originDepth]uintptr
	depth := runtime.Callers(2, callers[:])
	call, known := o.calls[callers]
	if !known {
		call = stacks.CallIn(slices.Clone(callers[:depth]))
		o.calls[callers] = call
	}
	o.made[call]++
	return origin{call, o.made[call]}
}

// An identity names a communicator in reports, and outlasts it. It is the pml.Owner of its contexts.
type identity struct {
	audit.Comm
	origin
	size   int
	window bool
	// open is nil once the communicator is closed, whose members would take much memory.
	open *Comm
}

// unknownComm stands for a communicator that has been closed and forgotten.
var unknownComm = &identity{}

func (id *identity) String() string {
	switch {
	case id == unknownComm:
		return "a communicator that was closed earlier"
	case CommID(id.ID) == worldID:
		return "the world"
	}
	kind := "communicator"
	if id.window {
		kind = "window"
	}
	// Unlike the ordinal, this number is the same on all members, and differs between the parts of a Split.
	return fmt.Sprintf("%s #%06d of size %d (%v)", kind, id.Hash(0, 0)%1e6, id.size, id.origin)
}

// PeerName implements pml.Owner.
func (id *identity) PeerName(peer btl.PeerID) string {
	if id.open != nil {
		if rank, found := id.open.rankOf(peer); found {
			return id.memberName(rank, peer)
		}
	}
	return id.memberName(-1, peer)
}

// memberName names a process whose rank in the communicator is known, or else negative.
func (id *identity) memberName(rank int, peer btl.PeerID) string {
	switch {
	case CommID(id.ID) == worldID:
		return fmt.Sprintf("rank %d", peer)
	case rank < 0:
		return fmt.Sprintf("world rank %d", peer)
	}
	return fmt.Sprintf("rank %d (world rank %d)", rank, peer)
}
