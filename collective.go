package mpi

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

// Each collective on slices has a function that describes it as a coll.Operation, and checks its arguments. The blocking
// call passes that to run, and the nonblocking one to start.

func (c *Comm) run(ctx context.Context, op *coll.Operation) error {
	if !c.valid() {
		return wrap.Op(op.String(), errNilComm)
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	err := c.core().Group().Run(ctx, op)
	engine.Unlock()
	if err != nil {
		return wrap.Op(op.String(), err)
	}
	return nil
}

func (c *Comm) start(op *coll.Operation) Request {
	if !c.valid() {
		return Request{pending: pml.Failed(wrap.Op(op.Kind.Nonblocking(), errNilComm))}
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	r := c.core().Group().Start(op)
	request := Request{rank, r, r.Generation(), collectiveCall(op.Kind)}
	rank.Engine.Unlock()
	return request
}

// collective runs a collective that run plans itself, unless misuse is not nil. A call that is misused still begins and
// ends as a collective, so that the other ranks hear of the failure.
func (c *Comm) collective(ctx context.Context, sig *coll.Signature, misuse error, run func(*coll.Call)) error {
	if !c.valid() {
		return wrap.Op(sig.String(), errNilComm)
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	call := c.core().Begin(ctx, *sig)
	if misuse != nil {
		call.Refuse(misuse)
	} else if call.OK() {
		run(call)
	}
	err := call.End()
	engine.Unlock()
	return wrap.Op(sig.String(), err)
}

func (c *Comm) checkRoot(root int) error {
	if c != nil && c.core().Peer(root) >= 0 {
		return nil
	}
	return c.badRoot(root)
}

func (c *Comm) badRoot(root int) error {
	return fmt.Errorf("root %d is no rank of a communicator of %d", root, c.Size())
}

// checkLen checks the length of the named argument.
func checkLen(name string, length, want int) error {
	if length != want {
		return fmt.Errorf("%s has length %d, and needs %d", name, length, want)
	}
	return nil
}

// checkEach checks that the named argument has each elements for every rank.
func (c *Comm) checkEach(name string, length, each int) error {
	if length != each*c.Size() {
		return fmt.Errorf("%s has length %d, and needs %d for each of %d ranks", name, length, each, c.Size())
	}
	return nil
}

// checkOverlap checks that out, which a call writes, does not overlap in, unless it starts exactly where inPlace does.
func checkOverlap[T any](in, out, inPlace []T) error {
	if raw.Overlap(raw.Bytes(in), raw.Bytes(out)) && (len(inPlace) == 0 || &inPlace[0] != &out[0]) {
		return coll.ErrOverlap
	}
	return nil
}

// first returns the first error that is not nil.
func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
