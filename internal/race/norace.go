//go:build !race

// Package race tells the race detector about ordering that it cannot see.
package race

// Enabled says whether the race detector is on.
const Enabled = false

// Sync does nothing without the race detector.
func Sync() {}
