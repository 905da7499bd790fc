package mpi

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/coll"
)

var errInterrupted = errors.New("the application's function did not return")

// collective runs one collective on c, unless misuse is not nil. A call that is misused, or that panics, still begins
// and ends as a collective, so that the other ranks hear of the failure.
func (c *Comm) collective(ctx context.Context, sig *coll.Signature, misuse error, run func(*coll.Call)) (err error) {
	if !c.valid() {
		return wrap.Op(sig.String(), errNilComm)
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	call := c.core().Begin(ctx, *sig)
	returned := false
	defer func() {
		if !returned {
			call.Fail(errInterrupted)
		}
		err = call.End()
		rank.Engine.Unlock()
		if err != nil {
			err = wrap.Op(sig.String(), err)
		}
	}()
	if misuse != nil {
		call.Refuse(misuse)
	} else if call.OK() {
		run(call)
	}
	returned = true
	return nil
}

func (c *Comm) checkRoot(root int) error {
	if root < 0 || root >= c.Size() {
		return fmt.Errorf("root %d is no rank of a communicator of %d", root, c.Size())
	}
	return nil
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

// first returns the first error that is not nil.
func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
