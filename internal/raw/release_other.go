//go:build !amd64 || race

package raw

import "sync/atomic"

// StoreRelease stores v after all the caller's earlier loads and stores.
func StoreRelease(word *atomic.Uint32, v uint32) { word.Store(v) }
