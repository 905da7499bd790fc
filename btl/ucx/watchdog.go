//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"os"
	"time"
)

// stuckRounds is for how many rounds UCX may go on failing to pin memory without returning.
const stuckRounds = 10

// startWatchdog ends the process if UCX is stuck for lack of locked memory. Without any buffer for a datagram, UCX
// tries again in a loop that never ends and holds its lock, so no call could return an error.
func (m *module) startWatchdog() (stop func()) {
	if readPinLimit() == 0 {
		return func() {}
	}
	stopped := make(chan struct{})
	go func() {
		for stuck, before := 0, shortages(); stuck < stuckRounds; {
			select {
			case <-stopped:
				return
			case <-time.After(roundLength):
			}
			switch now := shortages(); {
			case now == before:
				stuck = 0
			case m.roundDue.Swap(true): // no poll has come to the last round
				stuck, before = stuck+1, now
			default:
				stuck, before = 0, now
				m.cfg.Wake()
			}
		}
		fmt.Fprintf(os.Stderr, "mpi: UCX is stuck, so the process exits: %v\n", lockedMemoryError())
		os.Exit(1)
	}()
	return func() { close(stopped) }
}
