package rank

import (
	"errors"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/pml"
)

// TroubleOf classifies an error by whether it stems from the death or the error of another process.
func TroubleOf(err error) boot.Trouble {
	disagreement, _ := errors.AsType[*DisagreementError](err)
	switch {
	case errors.Is(err, btl.ErrPeerFailed):
		return boot.PeerLost
	case pml.Relayed(err) || pml.ClosedByPeer(err) || disagreement != nil && disagreement.follows:
		return boot.PeerError
	}
	return boot.NoTrouble
}

// errorHistory remembers enough of the errors that the application has had for gorun to tell the rank that caused a
// failure from those that only suffered it. It has a lock of its own.
type errorHistory struct {
	mu       sync.Mutex
	troubled bool
	// own is the last error before the first one that stemmed from another process.
	own error
}

// observeError records each error, and tells gorun of it, before the application gets it.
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

// predates reports whether cause is an error that this rank had before any from another process. If so, it may well
// have caused the others.
func (w *errorHistory) predates(cause error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.own != nil && errors.Is(cause, w.own)
}
