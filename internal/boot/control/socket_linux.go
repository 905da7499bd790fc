package control

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Listen opens a local socket under a new name, which leaves nothing behind once
// cleanup has run. Every connection must pass CheckPeer.
func Listen() (l *net.UnixListener, cleanup func(), err error) {
	// An abstract name vanishes with its process, even a killed one.
	l, err = net.ListenUnix("unix", &net.UnixAddr{Name: "@gorun-" + rand.Text()})
	return l, func() { l.Close() }, err
}

// CheckPeer fails unless this user runs the other end.
func CheckPeer(c *net.UnixConn) error {
	cred, err := credentials(c)
	if err == nil && int(cred.Uid) != os.Geteuid() {
		return fmt.Errorf("the other end belongs to user %d, not to user %d", cred.Uid, os.Geteuid())
	}
	return err
}

// PeerProcess returns the id of the process at the other end, or 0 if that is unknown.
func PeerProcess(c *net.UnixConn) int {
	cred, err := credentials(c)
	if err != nil {
		return 0
	}
	return int(cred.Pid)
}

func credentials(c *net.UnixConn) (*unix.Ucred, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, err
	}
	var cred *unix.Ucred
	var credErr error
	if err := raw.Control(func(fd uintptr) {
		cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	}); err != nil {
		return nil, err
	}
	return cred, os.NewSyscallError("getsockopt", credErr)
}
