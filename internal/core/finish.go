package core

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
)

// Finish waits until every rank has called it, and then closes this one, even if the wait failed. It takes the lock.
func (r *Rank) Finish(ctx context.Context) error {
	if r.closing.Swap(true) {
		return btl.ErrClosed
	}
	r.Lock()
	r.Release()
	r.Unlock()
	end := r.beginUnlocked("Close")
	err := r.launcher.Finish(ctx)
	end()
	return errors.Join(err, r.shutDown())
}
