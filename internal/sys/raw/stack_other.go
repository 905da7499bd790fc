//go:build !(amd64 || arm64) || portable

// The build tag "portable" selects this file on every processor, so that it can be tested.

package raw

func onStack(*byte) bool { return true }

// Goroutine returns 0 on this architecture.
func Goroutine() uintptr { return 0 }
