package worker

import (
	"fmt"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

// An Activity says which procedure a worker is running. It has a lock of its own, because a procedure that does not
// return keeps the process's.
type Activity struct {
	mu            sync.Mutex
	running       fmt.Stringer
	origin, owner btl.PeerID
	since         time.Time
}

// WorthTelling is how long a request's calls take before they are taken for more than a worker at work.
const WorthTelling = 100 * time.Millisecond

// Begin says that the worker runs a procedure, for origin and on a part of owner's, until End.
func (a *Activity) Begin(procedure fmt.Stringer, origin, owner btl.PeerID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running, a.origin, a.owner, a.since = procedure, origin, owner, time.Now()
}

// End ends what Begin began.
func (a *Activity) End() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running = nil
}

// Describe names a procedure that has not returned, or else returns "".
func (a *Activity) Describe() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	taken := time.Since(a.since)
	if a.running == nil || taken < WorthTelling {
		return ""
	}
	return fmt.Sprintf("%v has not returned after %v: rank %d called it on rank %d's part", a.running, taken.Round(WorthTelling), a.origin, a.owner)
}
