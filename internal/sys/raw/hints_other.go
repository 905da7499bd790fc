//go:build !amd64 && !arm64

package raw

// Prefetch does nothing on this architecture.
func Prefetch([]byte) {}

// PrefetchForWrite does nothing on this architecture.
func PrefetchForWrite([]byte) {}

// Pause does nothing on this architecture.
func Pause() {}

// PrefetchScattered does nothing on this architecture.
func PrefetchScattered(_, _ []byte, _, _, _ int) {}
