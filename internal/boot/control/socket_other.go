//go:build !linux

package control

import (
	"net"
	"os"
	"path/filepath"
)

// Listen opens a local socket under a new name, which leaves nothing behind once
// cleanup has run. Every connection must pass CheckPeer.
func Listen() (l *net.UnixListener, cleanup func(), err error) {
	// TMPDIR is often too long for a socket's name.
	dir, err := os.MkdirTemp("/tmp", "gorun-")
	if err != nil {
		return nil, nil, err
	}
	l, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "agent")})
	if err != nil {
		os.Remove(dir)
		return nil, nil, err
	}
	return l, func() { l.Close(); os.Remove(dir) }, nil
}

// CheckPeer accepts every connection: the socket's directory admits only its owner.
func CheckPeer(*net.UnixConn) error { return nil }

// PeerProcess returns 0, for unknown.
func PeerProcess(*net.UnixConn) int { return 0 }
