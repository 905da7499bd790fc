package shm

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MaxCrossCopy is the most that one CrossCopy should move, since the garbage collector cannot stop it.
const MaxCrossCopy = 1 << 20

// CrossCopy is process_vm_readv, or with write process_vm_writev.
//
// It bypasses the scheduler, as any other copy does. While a goroutine is mostly in system calls, the runtime's monitor
// wakes every 20 µs and hands its P to other threads, all on the CPU that the rank is bound to.
func CrossCopy(pid int, here *[2]unix.Iovec, there *[2]unix.RemoteIovec, write bool) (int, error) {
	call := uintptr(unix.SYS_PROCESS_VM_READV)
	if write {
		call = unix.SYS_PROCESS_VM_WRITEV
	}
	n, _, errno := syscall.RawSyscall6(call, uintptr(pid), uintptr(unsafe.Pointer(here)), 2, uintptr(unsafe.Pointer(there)), 2, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
