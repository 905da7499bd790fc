//go:build !arm64

package raw

import "sync/atomic"

// Fence keeps the caller's earlier loads and stores ahead of its later ones, as other processes see them.
// On amd64 any locked instruction does that.
func Fence() {
	var word atomic.Uint32
	word.Add(1)
}
