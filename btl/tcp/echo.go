package tcp

import (
	"errors"
	"os"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// An echo is a port at which nothing listens, so that this host's kernel refuses every call at once. By that refusal
// peers can tell that the host is reachable, even while this process is stopped and its listeners' queues are full.
type echo struct {
	port uint16
	// holder keeps others from taking the port.
	holder sock.FD
}

// newEcho picks the port for a module that listens at the given one.
func newEcho(ports portRange, listening uint16) (echo, error) {
	if ports.first != 0 {
		// A firewall may let only the given ports through, so the echo is the next of them. If another process listens
		// there, its answer serves as well as a refusal.
		next := ports.first + (int(listening)-ports.first+1)%(ports.last-ports.first+1)
		return echo{port: uint16(next), holder: noFD}, nil
	}
	e, err := holdPort(syscall.AF_INET6, new(syscall.SockaddrInet6))
	if err != nil {
		return holdPort(syscall.AF_INET, new(syscall.SockaddrInet4))
	}
	return e, nil
}

func holdPort(family int, wildcard syscall.Sockaddr) (echo, error) {
	// macOS cannot make the descriptor close-on-exec from the start.
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return echo{holder: noFD}, os.NewSyscallError("socket", err)
	}
	err = syscall.Bind(fd, wildcard)
	bound, nameErr := syscall.Getsockname(fd)
	if err = errors.Join(err, nameErr); err != nil {
		syscall.Close(fd)
		return echo{holder: noFD}, os.NewSyscallError("bind", err)
	}
	if v6, ok := bound.(*syscall.SockaddrInet6); ok {
		return echo{uint16(v6.Port), sock.FD(fd)}, nil
	}
	return echo{uint16(bound.(*syscall.SockaddrInet4).Port), sock.FD(fd)}, nil
}

func (e echo) close() error {
	if e.holder == noFD {
		return nil
	}
	return e.holder.Close()
}
