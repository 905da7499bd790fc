package sock

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// CheckUser fails unless this user runs the other end. The kernel translates the id between user namespaces.
func CheckUser(conn *net.UnixConn) error {
	rc, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := rc.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = errors.Join(controlErr, err); err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("socket belongs to user %d", peer.Uid)
	}
	return nil
}

// OwnUserOnly makes Lobby.Accept drop other users at once: anybody can connect to an abstract socket.
func OwnUserOnly(conn net.Conn) (net.Conn, error) {
	if err := CheckUser(conn.(*net.UnixConn)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// WriteWithFile sends b with a copy of f's descriptor. Another goroutine may close f meanwhile.
func WriteWithFile(conn *net.UnixConn, b []byte, f *os.File) error {
	rc, err := f.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := rc.Control(func(fd uintptr) { _, _, err = conn.WriteMsgUnix(b, unix.UnixRights(int(fd)), nil) })
	return errors.Join(controlErr, err)
}

// ReadWithFile reads what WriteWithFile has sent. The caller closes the file. That is nil if none came, or if this
// process had no descriptor left for it.
func ReadWithFile(conn *net.UnixConn, b []byte) (n int, f *os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := conn.ReadMsgUnix(b, control)
	if err != nil {
		return 0, nil, err
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) == 1 {
		return n, os.NewFile(uintptr(fds[0]), "received"), nil
	}
	for _, fd := range fds {
		unix.Close(fd)
	}
	return n, nil, nil
}
