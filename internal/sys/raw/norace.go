//go:build !race

package raw

// RaceEnabled says whether the race detector is on.
const RaceEnabled = false

// RaceSync does nothing without the race detector.
func RaceSync() {}
