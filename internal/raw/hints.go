//go:build amd64 || arm64

package raw

// PrefetchForWrite starts taking b's cache lines from other cores, and does not wait for them.
//
//go:noescape
func PrefetchForWrite(b []byte)

// Pause tells the core that the caller is spinning, so that it favours its other thread.
func Pause()
