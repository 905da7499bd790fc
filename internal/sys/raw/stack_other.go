//go:build !amd64 && !arm64

package raw

func onStack(*byte) bool { return true }

// Goroutine returns 0 on this architecture.
func Goroutine() uintptr { return 0 }
