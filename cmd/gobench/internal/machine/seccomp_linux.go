package machine

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SlowSyscalls makes every system call of this process and of its future descendants take about 5,000 cycles longer,
// for good. It does so with a long seccomp filter that allows everything.
func SlowSyscalls() error {
	const (
		// firstArgument is an offset in struct seccomp_data. The kernel skips a filter whose answer depends only on
		// the call's number.
		firstArgument = 16
		// Each multiplication waits three cycles for the one before.
		multiplications = 1600
	)
	filter := slices.Concat(
		[]unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: firstArgument}},
		slices.Repeat([]unix.SockFilter{{Code: unix.BPF_ALU | unix.BPF_MUL | unix.BPF_K, K: 0x2545f491}}, multiplications),
		[]unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}},
	)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}

	// The thread that installs a filter must be the one that has given up new privileges.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("give up new privileges: %w", err)
	}
	// The filter goes to all threads. Without SPEC_ALLOW, some kernels would slow the code between the calls as well.
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("install a seccomp filter: %w", errno)
	}
	if thread != 0 {
		return fmt.Errorf("install a seccomp filter: thread %d has one of its own", thread)
	}
	return nil
}
