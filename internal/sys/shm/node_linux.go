package shm

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// NodesOf returns the NUMA nodes of the first, the middle and the last page of b, which is not empty. A node is negative
// if its page has not been touched, or the kernel does not say. Unlike get_mempolicy, this touches no page.
func NodesOf(b []byte) [3]int32 {
	first := uintptr(raw.Address(b))
	pages, nodes := [3]uintptr{first, first + uintptr(len(b)/2), first + uintptr(len(b)-1)}, [3]int32{-1, -1, -1}
	_, _, _ = unix.Syscall6(unix.SYS_MOVE_PAGES, 0, uintptr(len(pages)), uintptr(unsafe.Pointer(&pages)), 0, uintptr(unsafe.Pointer(&nodes)), 0)
	return nodes
}
