package rank

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
)

// Finish closes the rank's communicators, so that no other rank waits for it in vain. It serves its windows until
// every rank has called it, and then closes this one, even if the wait failed. It takes the lock.
func (r *Rank) Finish(ctx context.Context) error {
	if r.closing.Swap(true) {
		return btl.ErrClosed
	}
	r.Engine.Lock()
	r.Engine.Release()
	r.Messages.Finish()
	for c := range r.comms {
		c.Free()
	}
	for res := range r.resources {
		res.Finish()
	}
	r.Engine.Unlock()
	end := r.beginUnlocked("Close")
	err := r.neighbours.awaitAll(ctx)
	if err == nil {
		err = r.launcher.Finish(ctx)
	}
	end()
	return errors.Join(err, r.shutDown())
}
