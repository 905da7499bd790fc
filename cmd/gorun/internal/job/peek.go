package job

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An inputSource shows input without taking it from whoever reads next, as far as its kind of file allows.
type inputSource interface {
	// peek waits for input and copies it to buf. It returns 0 at the end, and after an error.
	peek(buf []byte) int
	// consume removes the first n bytes of what peek has shown. It does not wait.
	consume(n int)
}

func newInputSource(f *os.File) inputSource {
	fd := int(f.Fd())
	info, err := f.Stat()
	if err != nil {
		return plainSource(fd)
	}
	switch info.Mode().Type() {
	case 0, fs.ModeDevice:
		if _, err := f.Seek(0, io.SeekCurrent); err == nil {
			return fileSource{f}
		}
	case fs.ModeSocket:
		return socketSource(fd)
	case fs.ModeNamedPipe:
		return newPipeSource(fd)
	}
	return plainSource(fd)
}

type fileSource struct{ *os.File }

func (f fileSource) peek(buf []byte) int {
	offset, _ := f.Seek(0, io.SeekCurrent)
	n, _ := f.ReadAt(buf, offset)
	return n
}

func (f fileSource) consume(n int) { _, _ = f.Seek(int64(n), io.SeekCurrent) }

type socketSource int

func (s socketSource) peek(buf []byte) int {
	return whenReadable(int(s), func() (int, error) {
		n, _, err := unix.Recvfrom(int(s), buf, unix.MSG_PEEK)
		return n, err
	})
}

func (s socketSource) consume(n int) {
	if n > 0 {
		_, _, _ = unix.Recvfrom(int(s), make([]byte, n), unix.MSG_DONTWAIT)
	}
}

// A plainSource, such as a terminal, cannot show input without consuming it.
type plainSource int

func (s plainSource) peek(buf []byte) int {
	return whenReadable(int(s), func() (int, error) {
		awaitForeground(int(s))
		return unix.Read(int(s), buf)
	})
}

func (plainSource) consume(int) {}

// whenReadable repeats read for as long as it would block, and returns its count, or 0 after an error.
func whenReadable(fd int, read func() (int, error)) int {
	for {
		n, err := read()
		if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR) {
			return max(n, 0)
		}
		awaitInput(fd)
	}
}

func awaitInput(fd int) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// awaitForeground returns when fd can be read without the terminal stopping
// gorun for it, as it would a job started with "&".
func awaitForeground(fd int) {
	if _, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil {
		return
	}
	for {
		awaitInput(fd)
		if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || group == syscall.Getpgrp() {
			return
		}
		// gorun is in the background, so the input belongs to the shell. No signal announces a move to the
		// foreground, which is why this polls.
		time.Sleep(100 * time.Millisecond)
	}
}
