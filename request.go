package mpi

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/pml"
)

// A Request is a send, a receive, a halo exchange or a collective in progress. It is a small value, to be waited for once.
// The zero Request has finished, with the result of receiving from NoRank.
type Request struct {
	// A Request has four words, which is the most that the compiler keeps in registers.

	// rank is nil if the operation never started: its peer was NoRank, or pending holds its error.
	rank *rank.Rank
	// pending is nil if the operation finished at once, and generation is then its pml.Ticket.
	pending    *pml.Request
	generation uint64
	call       call
}

// A call describes the call that started a request, for its status and its errors.
type call struct {
	// elemSize is the size of a receive's elements, or a send's sendMode.
	elemSize int32
	// peer has boxPeer added to it for IrecvBox.
	peer int32
}

// A sendMode is one of MPI's send modes, or IsendBox. None is positive, so that it can take the place of call.elemSize.
type sendMode int32

const (
	standardSend sendMode = 0
	syncSend     sendMode = -1
	boxSend      sendMode = -2
)

// op names the nonblocking send of this mode in an error.
func (m sendMode) op() string {
	switch m {
	case syncSend:
		return "Issend to"
	case boxSend:
		return "IsendBox to"
	}
	return "Isend to"
}

func sendCall(mode sendMode, dst int) call { return call{int32(mode), int32(dst)} }

// These go on from the sendModes, as values of call.elemSize.
const (
	// haloStart is Halo.Start, whose errors name their peers.
	haloStart = -3
	// collectiveStart is a nonblocking collective, whose kind takes the place of the peer.
	collectiveStart = -4
)

var haloCall = call{elemSize: haloStart}

func collectiveCall(kind coll.Kind) call { return call{collectiveStart, int32(kind)} }

const (
	boxRecvOp = "IrecvBox from"
	// boxPeer moves any rank below AnySource, since a call has no room for a flag.
	boxPeer = -1 << 30
)

func boxRecvCall(elemSize, src int) call { return call{int32(elemSize), int32(boxPeer + src)} }

func (c call) nameError(err error) error {
	switch {
	case c.elemSize == collectiveStart:
		return wrap.Op(coll.Kind(c.peer).Nonblocking(), err)
	case c == haloCall:
		return wrap.Op("Halo.Start", err)
	case c.peer < AnySource:
		return peerError(boxRecvOp, int(c.peer)-boxPeer, err)
	case c.elemSize > 0:
		return peerError("Irecv from", int(c.peer), err)
	}
	return peerError(sendMode(c.elemSize).op(), int(c.peer), err)
}

func failedRequest(op string, peer int, err error) Request {
	return Request{pending: pml.Failed(peerError(op, peer, err))}
}

// startError returns the error of a request that never started.
func (r Request) startError() (err error) {
	if r.pending != nil {
		_, err = r.pending.Result()
	}
	return err
}

// Wait waits for the operation and returns its result; only a receive has a Status.
// If ctx ends before the message is matched, the operation is cancelled.
func (r Request) Wait(ctx context.Context) (Status, error) {
	if r.rank == nil {
		return noStatus, r.startError()
	}
	r.rank.Engine.Lock()
	defer r.rank.Engine.Unlock()
	r.rank.Engine.Release()
	r.redeem()
	return r.waitLocked(ctx, nil)
}

// redeem spares a request the warning that it was never waited for. The caller holds the lock.
func (r Request) redeem() {
	if r.pending == nil {
		r.rank.Messages.Redeem(pml.Ticket(r.generation))
	} else {
		r.pending.Redeem(r.generation)
	}
}

// waitLocked is Wait under the lock, for a request that has been redeemed. all is for pml.Request.WaitAmong.
func (r Request) waitLocked(ctx context.Context, all func() fmt.Stringer) (status Status, err error) {
	if r.pending == nil {
		return Status{}, nil
	}
	s, err := r.pending.WaitAmong(ctx, r.generation, all)
	if r.call.elemSize > 0 {
		status, err = statusOf(s, int(r.call.elemSize), err)
	}
	if err != nil {
		err = r.call.nameError(err)
	}
	return status, err
}

// Test reports whether the operation has finished, so that Wait would return at once.
// It does not use the request up: Wait is still needed, and has the result.
func (r Request) Test() bool {
	if r.rank == nil {
		return true
	}
	r.rank.Engine.Lock()
	defer r.rank.Engine.Unlock()
	r.rank.Engine.Release()
	if !r.done() {
		r.rank.Engine.Poll()
	}
	if !r.done() {
		return false
	}
	r.redeem()
	return true
}

// done is Test for a caller that holds the lock, and does not poll.
func (r Request) done() bool {
	return r.pending == nil || r.pending.Generation() != r.generation || r.pending.Done()
}

// WaitAll waits for every request, even after one has failed, and returns the first error.
func WaitAll(ctx context.Context, reqs ...Request) error {
	var failure error
	var locked *rank.Rank
	var set *waitSet
	all := func() fmt.Stringer {
		if set == nil {
			set = newWaitSet("all", reqs)
			for _, r := range reqs { // another goroutine may close the world before their turn
				if r.rank == locked {
					r.redeem()
				}
			}
		}
		set.owner = locked
		return set
	}
	for _, r := range reqs {
		if r.rank != nil && r.rank != locked {
			if locked != nil {
				locked.Engine.Unlock()
			}
			locked = r.rank
			locked.Engine.Lock()
			locked.Engine.Release()
		}
		var err error
		switch {
		case r.rank == nil:
			err = r.startError()
		case r.pending == nil:
			r.rank.Messages.Redeem(pml.Ticket(r.generation))
		case !r.pending.FreeIfFilled(r.generation):
			r.pending.Redeem(r.generation)
			_, err = r.waitLocked(ctx, all)
		}
		if failure == nil {
			failure = err
		}
	}
	if locked != nil {
		locked.Engine.Unlock()
	}
	if set != nil {
		set.free()
	}
	return failure
}
