package raw

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// OnHeap reports whether p points into an object on Go's heap, for which alone the runtime takes a cleanup.
func OnHeap(p *byte) (is bool) {
	defer func() { _ = recover() }()
	cleanup := runtime.AddCleanup(p, func(struct{}) {}, struct{}{})
	cleanup.Stop()
	return cleanup != runtime.Cleanup{}
}

// The runtime reserves addresses for its heap in aligned multiples of 1<<arenaBits bytes, and never gives any back.
const arenaBits = 22

// arenas remembers what OnHeap has said of such ranges. An entry is the range's last address, less 1 if the answer was no.
var arenas [1024]atomic.Uint64

// SurelyGos is a quick test that b, which is not empty, lies on Go's heap or the goroutine's stack. It may miss such memory,
// but never takes other memory for it. It does not make b escape.
func SurelyGos(b []byte) bool {
	last := Address(b) | (1<<arenaBits - 1)
	entry := &arenas[last>>arenaBits%uint64(len(arenas))]
	known := entry.Load()
	if known == last {
		return true
	}
	same, offStack := OffStack(b)
	if !offStack {
		return Goroutine() != 0 // elsewhere the stack's bounds are unknown
	}
	if known == last-1 {
		return false
	}
	if !OnHeap(unsafe.SliceData(same)) {
		entry.Store(last - 1)
		return false
	}
	entry.Store(last)
	return true
}

// Foreign returns the n bytes at an address that is not Go's.
func Foreign(address uintptr, n int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), n)
}
