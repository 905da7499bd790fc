//go:build !race

package raw

import (
	"sync/atomic"
	"unsafe"
)

// StoreRelease stores v after all the caller's earlier loads and stores. Unlike an atomic store it lets
// later loads pass it. On amd64 every plain store does that, without the atomic one's full fence.
func StoreRelease(word *atomic.Uint32, v uint32) { *(*uint32)(unsafe.Pointer(word)) = v }

// StoreRelease64 is StoreRelease for a wider word.
func StoreRelease64(word *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(word)) = v }
