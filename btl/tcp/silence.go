package tcp

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A wire is the TCP socket of a connection, which under TLS is not the one that the module reads and writes.
// Its watch must be stopped before the descriptor is closed, since the number will be reused.
type wire struct {
	*sock.Watch
	// broke is why the TLS relay ended. The module itself sees only that its end of the relay has closed.
	broke atomic.Pointer[error]
}

// cause returns why the connection broke, given what the module saw of it.
func (w *wire) cause(seen error) error {
	if !errors.Is(seen, errHungUp) && !errors.Is(seen, syscall.EPIPE) {
		return seen
	}
	if err := w.Err(); err != nil {
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	if broke := w.broke.Load(); broke != nil {
		return fmt.Errorf("%w: %w", errHungUp, *broke)
	}
	return seen
}
