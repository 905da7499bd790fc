package tcp

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/gorun-hpc/mpi/btl"
)

// unwatch stops the watch on a peer's connection. It must be called before the descriptor is closed, since its
// number will be reused.
func (c *connector) unwatch(peer btl.PeerID) { c.attempt(peer).unwatch() }

func (a *attempt) unwatch() {
	if w := a.watch.Load(); w != nil {
		w.Stop()
	}
}

// cause returns why a peer's connection broke, given what the module saw of it.
func (c *connector) cause(peer btl.PeerID, seen error) error {
	if !errors.Is(seen, errHungUp) && !errors.Is(seen, syscall.EPIPE) {
		return seen
	}
	a := c.attempt(peer)
	if w := a.watch.Load(); w != nil && w.Err() != nil {
		return fmt.Errorf("%w: %w", errHungUp, w.Err())
	}
	if broke := a.broke.Load(); broke != nil {
		return fmt.Errorf("%w: %w", errHungUp, *broke)
	}
	return seen
}
