//go:build amd64 || arm64

package raw

// Prefetch starts fetching b's cache lines, and does not wait for them.
//
//go:noescape
func Prefetch(b []byte)

// PrefetchForWrite starts taking b's cache lines from other cores, and does not wait for them.
//
//go:noescape
func PrefetchForWrite(b []byte)

// Pause tells the core that the caller is spinning, so that it favours its other thread.
func Pause()

// PrefetchScattered is PrefetchForWrite for one byte of mem for each of n entries, n > 0. Entries lie stride apart, and
// start with a 64-bit number, which times scale is the byte's offset. A bad offset is harmless.
//
//go:noescape
func PrefetchScattered(mem, entries []byte, n, stride, scale int)
