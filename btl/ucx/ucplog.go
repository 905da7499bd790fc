//go:build ucx && cgo && linux

package ucx

// #include "ucplog.h"
import "C"

import "sync"

var capturing sync.Mutex

// captureLog keeps UCX from printing errors and warnings while f runs, and returns the first error.
func captureLog(f func()) string {
	capturing.Lock()
	defer capturing.Unlock()
	C.gu_capture()
	f()
	return C.GoString(C.gu_release())
}

// shortages counts the times that UCX could not pin memory for its own buffers, in any module of the process.
func shortages() uint { return uint(C.gu_shortages()) }
