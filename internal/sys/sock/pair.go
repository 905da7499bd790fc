package sock

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// Pair returns the two ends of a local stream: one for goroutines, and one for polling.
func Pair() (*net.UnixConn, FD, error) {
	// macOS cannot make the descriptors close-on-exec from the start.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, -1, os.NewSyscallError("socketpair", err)
	}
	file, polled := os.NewFile(uintptr(fds[0]), "socketpair"), FD(fds[1])
	defer file.Close()
	if err := syscall.SetNonblock(fds[1], true); err != nil {
		return nil, -1, errors.Join(err, polled.Close())
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, -1, errors.Join(err, polled.Close())
	}
	return conn.(*net.UnixConn), polled, nil
}
