// Package coll holds the collective algorithms. They work on bytes, over the
// tagged messages of package pml, under the node's lock.
package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/slab"
	"github.com/gorun-hpc/mpi/pml"
)

// A Group is the collective half of a communicator.
//
// Every member numbers its collectives alike, and a collective's messages carry its
// number as their tag. When one fails, its member revokes that tag and all higher
// ones everywhere; earlier collectives, which others may still be in, finish.
type Group struct {
	Node    *bml.Node
	Context *pml.Context
	// Members maps ranks to processes.
	Members []btl.PeerID
	Rank    int

	next uint64
	// told says that the others have been sent a revocation.
	told  bool
	calls slab.Pool[Call]
}

// Announced marks a failure that every member hears of by itself, so that none need pass it on.
type Announced struct{ Err error }

func (a Announced) Error() string { return a.Err.Error() }
func (a Announced) Unwrap() error { return a.Err }

// Begin starts this member's next collective. Every Begin is followed by End, even for a call that is misused.
func (g *Group) Begin(ctx context.Context, sig Signature) *Call {
	c := g.calls.Get()
	c.Group, c.ctx, c.sig, c.note, c.tag = g, ctx, sig, sig.note(), g.next
	g.next++
	if c.err = g.Context.Refusal(c.tag); c.err == nil {
		c.err = ctx.Err()
	}
	return c
}

// End settles the call's messages and returns its error, which it spreads to the other members.
func (c *Call) End() error {
	c.Wait()
	err := c.err
	if err != nil {
		c.spread()
	}
	c.Node.Push()
	c.ctx, c.err = nil, nil
	c.calls.Put(c)
	return err
}

func (c *Call) spread() {
	cause := c.err
	if c.Context.Refusal(c.tag) == nil {
		cause = fmt.Errorf("%v failed on rank %d, and with it the communicator's collectives: %w", c.sig.Name, c.Rank, c.err)
		c.Context.Revoke(c.tag, cause)
	}
	if _, announced := errors.AsType[Announced](cause); announced || c.told || pml.Relayed(cause) || errors.Is(cause, btl.ErrClosed) {
		return
	}
	c.told = true
	for rank, member := range c.Members {
		if rank != c.Rank {
			c.Context.RevokeAt(member, c.tag, cause)
		}
	}
}

// Broken returns why the next collective would fail at once, or nil.
func (g *Group) Broken() error { return g.Context.Refusal(g.next) }
