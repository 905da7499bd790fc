package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/core"
	"github.com/gorun-hpc/mpi/pml"
)

// A Request is a send or receive in progress. It is a small value, to be waited for once.
// The zero Request has finished, with the result of receiving from NoRank.
type Request struct {
	rank *core.Rank
	// pending is nil if the operation finished at once, or failed with err.
	pending    *pml.Request
	generation uint64
	err        error
	// elemSize is zero for a send.
	elemSize int
	peer     int32
}

func failedRequest(op string, peer int, err error) Request {
	return Request{err: peerError(op, peer, err)}
}

// Wait waits for the operation and returns its result; only a receive has a Status.
// If ctx ends before the message is matched, the operation is cancelled.
func (r Request) Wait(ctx context.Context) (Status, error) {
	if r.rank == nil {
		return noStatus, r.err
	}
	r.rank.Lock()
	defer r.rank.Unlock()
	return r.settle(ctx)
}

// settle is Wait under the lock.
func (r *Request) settle(ctx context.Context) (Status, error) {
	r.rank.Release()
	if r.pending == nil {
		return Status{}, nil
	}
	s, err := r.pending.Wait(ctx, r.generation)
	if r.elemSize == 0 {
		return Status{}, peerError("Isend to", int(r.peer), err)
	}
	status, err := statusOf(s, r.elemSize, err)
	return status, peerError("Irecv from", int(r.peer), err)
}

// WaitAll waits for every request, even after one has failed, and returns the first error.
func WaitAll(ctx context.Context, reqs ...Request) error {
	var first error
	var locked *core.Rank
	for i := range reqs {
		r := &reqs[i]
		err := r.err
		if r.rank != nil {
			if r.rank != locked {
				if locked != nil {
					locked.Unlock()
				}
				locked = r.rank
				locked.Lock()
			}
			_, err = r.settle(ctx)
		}
		if first == nil {
			first = err
		}
	}
	if locked != nil {
		locked.Unlock()
	}
	return first
}
