package tcp

import (
	"cmp"
	"fmt"
	"net"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A congestionControl is the user's choice of the kernel's algorithm, or empty for the system's.
type congestionControl string

// apply sets the algorithm of a socket before it connects. Later would be too late, because a socket that has once
// run BBR goes on pacing.
func (name congestionControl) apply(rc syscall.RawConn) (err error) {
	controlErr := rc.Control(func(fd uintptr) { err = name.set(sock.FD(fd)) })
	return cmp.Or(controlErr, err)
}

func (name congestionControl) set(fd sock.FD) error {
	if name == "" {
		return nil
	}
	if err := fd.SetCongestionControl(string(name)); err != nil {
		return fmt.Errorf("%s=%q: want one of sysctl net.ipv4.tcp_allowed_congestion_control, on Linux: %w", settings.TCPCongestion, name, err)
	}
	return nil
}

// applyToListeners applies the choice to listeners, whose connections inherit it.
func (name congestionControl) applyToListeners(listeners []net.Listener) error {
	for _, l := range listeners {
		rc, err := l.(*net.TCPListener).SyscallConn()
		if err == nil {
			err = name.apply(rc)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
