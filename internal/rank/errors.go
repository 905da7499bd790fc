package rank

import (
	"errors"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/pml"
)

// TroubleOf says what an error tells of other processes.
func TroubleOf(err error) boot.Trouble {
	switch {
	case errors.Is(err, btl.ErrPeerFailed):
		return boot.PeerLost
	case pml.Relayed(err) || pml.ClosedByPeer(err):
		return boot.PeerError
	}
	return boot.NoTrouble
}

// errorHistory is what gorun needs to know of the errors that the application has had. It has a lock of its own.
type errorHistory struct {
	mu       sync.Mutex
	troubled bool
	// own is the last error before the first that told of trouble.
	own error
}

// observeError sees each error before the application does.
func (r *Rank) observeError(err error) {
	trouble, w := TroubleOf(err), &r.errorHistory
	w.mu.Lock()
	w.troubled = w.troubled || trouble != boot.NoTrouble
	if !w.troubled {
		w.own = err
	}
	w.mu.Unlock()
	r.gorun.ReportTrouble(trouble)
}

// predates reports whether cause is an error from before any trouble, which it may well have brought about.
func (w *errorHistory) predates(cause error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.own != nil && errors.Is(cause, w.own)
}
