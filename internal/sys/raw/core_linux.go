package raw

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Core returns the number of the CPU that this thread is running on.
func Core() (int, bool) {
	var core uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	return int(core), errno == 0
}
