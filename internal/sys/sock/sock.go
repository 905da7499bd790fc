// Package sock has the sockets that the transports, the launcher and the DPU worker share.
//
// It drives non-blocking sockets by raw system calls, so that a polling goroutine sees data sooner than
// net.Conn.Read would. For setting connections up it has a lobby that bounds unauthenticated callers, redialling,
// TLS with a pinned key, and the watch for cut links.
package sock

import (
	"errors"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// An FD is a non-blocking stream socket that Go's network poller does not know.
type FD int

// An Interest is what a Set watches a socket for.
type Interest uint8

// The interests, which may be combined.
const (
	Input  Interest = unix.POLLIN
	Output Interest = unix.POLLOUT
)

// Detach returns a new descriptor for conn. The caller still closes conn.
func Detach(conn syscall.Conn) (FD, error) {
	rc, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	fd := -1
	controlErr := rc.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	return FD(fd), errors.Join(controlErr, err)
}

// Close closes the socket.
func (fd FD) Close() error { return unix.Close(int(fd)) }

// Shutdown ends the stream both ways, and leaves the descriptor open.
func (fd FD) Shutdown() error { return unix.Shutdown(int(fd), unix.SHUT_RDWR) }

// Read fills first, which must not be empty, and then second. It returns 0 if
// nothing has arrived, and io.EOF at the end of the stream.
func (fd FD) Read(first, second []byte) (int, error) {
	n, errno := fd.read(first, second)
	if errno == 0 && n == 0 {
		return 0, io.EOF
	}
	return result(n, errno)
}

// Write sends a leading part of first, which must not be empty, and second. It returns 0 if there is no room.
func (fd FD) Write(first, second []byte) (int, error) { return result(fd.write(first, second)) }

func result(n int, errno syscall.Errno) (int, error) {
	switch errno {
	case 0:
		return n, nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	default:
		return 0, errno
	}
}
