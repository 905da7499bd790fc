//go:build race

package raw

import "sync/atomic"

// RaceEnabled says whether the race detector is on.
const RaceEnabled = true

var clock atomic.Uint64

// RaceSync orders the caller after every earlier RaceSync. Ranks in one process talk through
// mapped memory and raw system calls, so without it a test that reads, after a
// barrier, what another rank wrote before it would be reported as a race.
func RaceSync() { clock.Add(1) }
