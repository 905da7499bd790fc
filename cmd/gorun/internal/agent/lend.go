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

// inherited returns the descriptors from 3 on that the caller passes to its children, as after a shell's "3>file", up
// to the first gap. It keeps the files for good, or they would be closed.
var inherited = sync.OnceValue(func() (files []*os.File) {
	for fd := uintptr(syscall.Stderr + 1); ; fd++ {
		if flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return files
		}
		files = append(files, os.NewFile(fd, "inherited"))
	}
})
