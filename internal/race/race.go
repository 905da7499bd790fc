//go:build race

// Package race tells the race detector about ordering that it cannot see.
package race

import "sync/atomic"

// Enabled says whether the race detector is on.
const Enabled = true

var clock atomic.Uint64

// Sync orders the caller after every earlier Sync. Ranks in one process talk through
// mapped memory and raw system calls, so without it a test that reads, after a
// barrier, what another rank wrote before it would be reported as a race.
func Sync() { clock.Add(1) }
