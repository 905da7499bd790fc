//go:build !portable

package sock

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (fd FD) read(first, second []byte) (int, syscall.Errno) {
	return fd.transfer(unix.SYS_RECVFROM, unix.SYS_RECVMSG, first, second)
}

func (fd FD) write(first, second []byte) (int, syscall.Errno) {
	return fd.transfer(unix.SYS_SENDTO, unix.SYS_SENDMSG, first, second)
}

// transfer bypasses the scheduler, which is safe because the calls never block. Package unix would add two stack
// frames, and after a system call the CPU mispredicts every return.
func (fd FD) transfer(single, vectored uintptr, first, second []byte) (int, syscall.Errno) {
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if len(second) == 0 {
		n, _, errno := syscall.RawSyscall6(single, uintptr(fd), uintptr(unsafe.Pointer(&first[0])), uintptr(len(first)), flags, 0, 0)
		return int(n), errno
	}
	parts := [2]unix.Iovec{{Base: &first[0], Len: uint64(len(first))}, {Base: &second[0], Len: uint64(len(second))}}
	msg := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	n, _, errno := unix.RawSyscall(vectored, uintptr(fd), uintptr(unsafe.Pointer(&msg)), flags)
	return int(n), errno
}

// SetCongestionControl picks the socket's algorithm.
func (fd FD) SetCongestionControl(name string) error {
	return unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, name)
}

// epollNow returns the events that an epoll descriptor has at this moment.
func epollNow(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return events[:n]
}
