//go:build amd64 || arm64

package raw

// PrefetchForWrite starts taking p's cache line from other cores, and does not wait for it.
//
//go:noescape
func PrefetchForWrite(p *byte)
