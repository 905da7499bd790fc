package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/core"
)

// A Comm is a communicator: a set of ranks, numbered from 0, with a space of messages of its own.
type Comm core.Comm

func (c *Comm) core() *core.Comm { return (*core.Comm)(c) }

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

// Barrier returns once every rank of c has called it.
func (c *Comm) Barrier(ctx context.Context) error {
	return c.collective(ctx, &coll.Signature{Kind: coll.KindBarrier}, nil, coll.Barrier)
}

// Close ends the use of c: pending and later calls on it fail with ErrClosed.
//
// Closing the world waits until every rank has done so, and then leaves the job,
// which closes all other communicators and all windows.
func (c *Comm) Close(ctx context.Context) error {
	if !c.valid() {
		return opError("Close", errNilComm)
	}
	rank := c.core().Owner()
	if c.core().IsWorld() {
		return opError("Close", rank.Finish(ctx))
	}
	rank.Lock()
	defer rank.Unlock()
	if !c.core().Free() {
		return opError("Close", ErrClosed)
	}
	return nil
}
