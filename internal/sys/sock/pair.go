package sock

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// Pair returns the two ends of a local stream: one for goroutines, and one for polling.
func Pair() (*net.UnixConn, FD, error) {
	conn, other, err := pair()
	if err != nil {
		return nil, -1, err
	}
	if err := syscall.SetNonblock(other, true); err != nil {
		return nil, -1, errors.Join(err, conn.Close(), syscall.Close(other))
	}
	return conn, FD(other), nil
}

// ChildPair returns the two ends of a local stream: one for this process, and one to hand to a child that it starts.
func ChildPair() (*net.UnixConn, *os.File, error) {
	conn, other, err := pair()
	if err != nil {
		return nil, nil, err
	}
	return conn, os.NewFile(uintptr(other), "socketpair"), nil
}

// pair returns one end as a connection and the other as a blocking descriptor. Both are closed on exec.
func pair() (*net.UnixConn, int, error) {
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
	file := os.NewFile(uintptr(fds[0]), "socketpair")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, -1, errors.Join(err, syscall.Close(fds[1]))
	}
	return conn.(*net.UnixConn), fds[1], nil
}
