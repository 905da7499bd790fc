package agent

import (
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// LendInput has an agent on this host inherit the caller's standard input, and returns the descriptor that it has there.
func LendInput(cmd *exec.Cmd) (fd int) {
	cmd.ExtraFiles = append(slices.Clone(inherited()), os.Stdin)
	return syscall.Stderr + len(cmd.ExtraFiles)
}

// maxInherited bounds the descriptors that shells open for their users.
const maxInherited = 255

// inherited returns the descriptors from 3 on that the caller passes to its children, as after a shell's "3>file", with
// nil for the gaps. They must be listed, since package syscall overwrites those just above a new process's files.
// It keeps the files for good, or they would be closed.
var inherited = sync.OnceValue(func() (files []*os.File) {
	const first = 3
	// Starting a process takes some descriptors above the list.
	limit := syscall.Rlimit{Cur: 2 * maxInherited}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	for fd := first; fd <= int(min(limit.Cur/2, maxInherited)); fd++ {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			files = append(files, make([]*os.File, fd-first-len(files))...)
			files = append(files, os.NewFile(uintptr(fd), "inherited"))
		}
	}
	return files
})
