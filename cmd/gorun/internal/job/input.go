package job

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// At most inputWindow reads of standard input are on their way to rank 0.
const (
	inputWindow = 4
	inputRead   = 64 << 10
)

// forwardInput copies stdin to rank 0, no faster than that reads it.
func (j *job) forwardInput(stdin *os.File, h *host) {
	buf := make([]byte, inputRead)
	for {
		j.input <- struct{}{}
		awaitForeground(stdin)
		n, _ := stdin.Read(buf)
		h.agent.Send(proto.Input{Data: bytes.Clone(buf[:n])})
		if n == 0 {
			return
		}
	}
}

// awaitForeground returns when stdin can be read without the terminal stopping
// gorun for it, as it would a job started with "&".
func awaitForeground(stdin *os.File) {
	raw, err := stdin.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		if _, err := unix.IoctlGetInt(int(fd), unix.TIOCGPGRP); err != nil {
			return
		}
		for {
			if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); errors.Is(err, syscall.EINTR) {
				continue
			}
			if group, err := unix.IoctlGetInt(int(fd), unix.TIOCGPGRP); err != nil || group == syscall.Getpgrp() {
				return
			}
			// gorun is in the background, so the input belongs to the shell. No signal announces a move to the
			// foreground, which is why this polls.
			time.Sleep(100 * time.Millisecond)
		}
	})
}
