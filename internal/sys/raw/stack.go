package raw

import (
	"runtime"
	"unsafe"
)

// OffStack returns b again, unless it may lie on the goroutine's stack. The result may be kept on the heap, yet the call
// does not make the compiler move the caller's b there.
//
//go:nocheckptr
func OffStack(b []byte) (same []byte, ok bool) {
	p := unsafe.SliceData(b)
	if onStack(p) {
		return nil, false
	}
	// Escape analysis does not follow a pointer through an integer. Only stacks move, and b stays alive meanwhile.
	address := uintptr(unsafe.Pointer(p))
	same = unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), len(b))
	runtime.KeepAlive(p)
	return same, true
}
