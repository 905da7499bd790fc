package job

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// A pipeSource looks into a pipe by having tee(2) copy its content to a second pipe, which is otherwise empty.
type pipeSource struct {
	fd int
	// copy has the read and the write end of the second pipe.
	copy    [2]int
	discard []byte
	// consumed counts bytes up to growAfter.
	consumed int
}

// growAfter is how much a rank reads before the pipes are enlarged. A round trip carries only what they hold.
const growAfter = 1 << 20

func newPipeSource(fd int) inputSource {
	s := &pipeSource{fd: fd}
	if unix.Pipe2(s.copy[:], unix.O_CLOEXEC) != nil {
		return plainSource(fd)
	}
	// A sandbox may forbid the call.
	if _, err := unix.Tee(fd, s.copy[1], 0, unix.SPLICE_F_NONBLOCK); err != nil && !errors.Is(err, syscall.EAGAIN) {
		unix.Close(s.copy[0])
		unix.Close(s.copy[1])
		return plainSource(fd)
	}
	s.discard = make([]byte, maxInput)
	return s
}

func (s *pipeSource) peek(buf []byte) int {
	n := whenReadable(s.fd, func() (int, error) {
		n, err := unix.Tee(s.fd, s.copy[1], len(buf), unix.SPLICE_F_NONBLOCK)
		return int(n), err
	})
	return s.readCopy(buf[:n])
}

// consume splices, because a read would block if another reader of the pipe had come first.
func (s *pipeSource) consume(n int) {
	moved, _ := unix.Splice(s.fd, nil, s.copy[1], nil, n, unix.SPLICE_F_NONBLOCK)
	s.readCopy(s.discard[:max(moved, 0)])
	if s.consumed < growAfter {
		if s.consumed += n; s.consumed >= growAfter {
			s.grow()
		}
	}
}

// readCopy fills buf from the second pipe, which holds just as much. One written with O_DIRECT takes several reads.
func (s *pipeSource) readCopy(buf []byte) (n int) {
	for n < len(buf) {
		more, _ := unix.Read(s.copy[0], buf[n:])
		if more <= 0 {
			break
		}
		n += more
	}
	return n
}

// grow is only a tuning, so a refusal is ignored.
func (s *pipeSource) grow() {
	for _, fd := range []int{s.fd, s.copy[1]} {
		if size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0); size < maxInput {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, maxInput)
		}
	}
}
