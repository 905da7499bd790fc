package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/core"
)

// A Comm is a communicator: a set of ranks, numbered from 0, with a space of messages of its own.
type Comm core.Comm

func (c *Comm) core() *core.Comm { return (*core.Comm)(c) }

// Rank returns this process's number in c, or NoRank if c is nil.
func (c *Comm) Rank() int {
	if c == nil {
		return NoRank
	}
	return c.core().Rank()
}

// Size returns the number of ranks in c, or 0 if c is nil.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return len(c.core().Members())
}

// Barrier returns once every rank of c has called it.
func (c *Comm) Barrier(ctx context.Context) error {
	if c == nil {
		return opError("Barrier", errNilComm)
	}
	rank := c.core().Owner()
	rank.Lock()
	defer rank.Unlock()
	call := c.core().Begin(ctx, coll.Signature{Name: "Barrier"})
	coll.Barrier(call)
	return opError("Barrier", call.End())
}

// Close ends the use of c: pending and later calls on it fail with ErrClosed.
//
// Closing the world waits until every rank has done so, and then leaves the job,
// which closes all other communicators and all windows.
func (c *Comm) Close(ctx context.Context) error {
	if c == nil {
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
