package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
)

// A Comm is a communicator: a set of ranks, numbered from 0, with a space of messages of its own.
// The first is the world, from [Run] or [Init]. Its methods are safe from any goroutine. It must not be copied.
type Comm rank.Comm

func (c *Comm) core() *rank.Comm { return (*rank.Comm)(c) }

// valid reports whether c was made by this package, and is neither nil nor a zero Comm.
func (c *Comm) valid() bool { return c != nil && c.core().Owner() != nil }

// Rank returns this process's number in c, or NoRank if c is nil.
func (c *Comm) Rank() int {
	if !c.valid() {
		return NoRank
	}
	return c.core().Rank()
}

// Size returns the number of ranks in c, or 0 if c is nil.
func (c *Comm) Size() int {
	if !c.valid() {
		return 0
	}
	return len(c.core().Members())
}

// Self returns the communicator that holds this rank alone, as MPI_COMM_SELF does, or nil if c is nil. It involves no other rank.
// Every call returns the same one until that is closed, and the first gives it c's [Codec].
func (c *Comm) Self() *Comm {
	if !c.valid() {
		return nil
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	defer rank.Engine.Unlock()
	return (*Comm)(c.core().Self())
}

// Barrier returns once every rank of c has called it.
func (c *Comm) Barrier(ctx context.Context) error {
	return c.run(ctx, &coll.Operation{Signature: coll.Signature{Kind: coll.KindBarrier}})
}

// Close ends the use of c: pending and later calls on it fail with ErrClosed. So do the other
// ranks' calls that need this one, once they have received what it sent before.
//
// Closing the world closes all communicators. It then serves this rank's windows
// until every rank has closed the world, and leaves the job. The job gets one warning of all messages that
// were never received, and one of all requests that were never waited for. If the ranks of a communicator
// have not made the same collective calls, and none has had an error for it, Close fails on every rank.
func (c *Comm) Close(ctx context.Context) error {
	if !c.valid() {
		return wrap.Op("Close", errNilComm)
	}
	rank := c.core().Owner()
	if c.core().IsWorld() {
		if ctx == nil {
			return wrap.Op("Close", progress.ErrNilContext)
		}
		return wrap.Op("Close", rank.Finish(ctx))
	}
	rank.Engine.Lock()
	defer rank.Engine.Unlock()
	if !c.core().Free() {
		return wrap.Op("Close", ErrClosed)
	}
	return nil
}

// NoColor as a color leaves the rank out of a Split.
const NoColor = -1

// Split divides c's ranks among new communicators, one for each color, and numbers them by key and then
// by rank in c. A rank whose color is negative, as NoColor is, joins none and gets nil. Split is collective.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	return c.split(ctx, &coll.Signature{Kind: coll.KindSplit}, nil, color, key)
}

// Dup returns a communicator with c's ranks and a space of messages of its own. It is collective.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	var dup *Comm
	err := c.collective(ctx, &coll.Signature{Kind: coll.KindDup}, nil, func(call *coll.Call) { dup = (*Comm)(c.core().Dup(call)) })
	return dup, err
}

func (c *Comm) split(ctx context.Context, sig *coll.Signature, misuse error, color, key int) (part *Comm, err error) {
	err = c.collective(ctx, sig, misuse, func(call *coll.Call) { part = (*Comm)(c.core().Split(call, color, key)) })
	return part, err
}

// SplitByHost returns the communicator of those of c's ranks that run on this host, in their order. It is collective.
func (c *Comm) SplitByHost(ctx context.Context) (part *Comm, err error) {
	err = c.collective(ctx, &coll.Signature{Kind: coll.KindSplitByHost}, nil, func(call *coll.Call) {
		part = (*Comm)(c.core().SplitByHost(call))
	})
	return part, err
}

// Shrink returns a communicator of those of c's ranks that are alive, in their order. Every one of them
// calls it, usually after [ErrPeerFailed], and all get the same members, even if more ranks die meanwhile.
// Such a rank may still be a member; then calls that need it fail, and the survivors shrink again.
//
// If ctx ends first, the agreement goes on without the caller, and the next Shrink on c returns its result.
// So only the ranks whose call failed try again.
//
// Shrink works although c's collectives have failed. c stays open. For a job to outlive
// a rank at all, gorun needs --keep-going.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	if !c.valid() {
		return nil, wrap.Op("Shrink", errNilComm)
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	defer rank.Engine.Unlock()
	survivors, err := c.core().Shrink(ctx)
	return (*Comm)(survivors), wrap.Op("Shrink", err)
}
