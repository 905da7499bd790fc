package rank

import (
	"fmt"

	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/pml"
)

// A CommID is the pml context of a communicator's messages; its collectives use the next, and Recovery the one after.
//
// It is a 60-bit hash of the parent's id and of the number of the call that made it. So every member knows it, and opens
// its contexts, before any member can send in them, and a message for a context that is not open is for a closed one.
// The parts of one Split share an id, since they share no member.
type CommID uint64

const (
	worldID         CommID = pml.Closable
	contextsPerComm        = 3
)

func childID(parent, number uint64) CommID {
	return CommID(pml.Closable | audit.Mix(audit.Mix(parent)+number)>>4<<2)
}

// sideContext is childID for a lone context. It is the fourth of an id, so that pml does not take it for the first.
func sideContext(parent, number uint64) uint64 {
	return uint64(childID(parent, number)) + contextsPerComm
}

// commOf returns the communicator that has a context as one of its three.
func commOf(context uint64) CommID { return CommID(context &^ 3) }

// Reserve opens the contexts of the communicator that call is to make, and returns its id. It must be called before the
// call sends anything, and be followed by Unreserve whatever the outcome.
func (r *Rank) Reserve(call *coll.Call) CommID {
	return r.reserve(childID(call.Context.ID(), call.Number()))
}

func (r *Rank) reserve(id CommID) CommID {
	for _, context := range id.contexts() {
		r.Messages.Context(context)
	}
	return id
}

// contexts lists those that a communicator starts with.
func (id CommID) contexts() [contextsPerComm + 1]uint64 {
	return [...]uint64{uint64(id), uint64(id) + 1, uint64(id) + 2, id.census(0)}
}

// shrunk returns the id of the communicator that a Shrink makes, after so many earlier ones.
func (id CommID) shrunk(earlier uint64) CommID { return childID(uint64(id)+2, 2*earlier) }

// census returns the context in which that Shrink agrees.
func (id CommID) census(earlier uint64) uint64 { return sideContext(uint64(id)+2, 2*earlier+1) }

// Unreserve closes the contexts that Reserve has opened, unless NewComm has taken them. The call may have succeeded on
// other members, which learn in this way that this rank will not take part. Their collectives fail with cause, if there
// is one, because it may be a death that they have not heard of yet.
func (r *Rank) Unreserve(id CommID, cause error) {
	if cause != nil {
		cause = fmt.Errorf("%s failed to make the communicator: %w", r.Process.Name(r.Process.Self), cause)
		r.ledger.CollectiveFailed(uint64(id))
		// This rank does not know the members. The first that asks it tells the rest.
		r.Messages.Context(uint64(id)+1).Revoke(0, cause)
	}
	for _, context := range id.contexts() {
		r.Messages.CloseUnnamed(context)
	}
}
