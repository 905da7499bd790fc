package boot

import "golang.org/x/sys/unix"

// outputUnread reports whether standard output or error is a pipe that still holds bytes.
func outputUnread() bool {
	for _, fd := range []int{unix.Stdout, unix.Stderr} {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
			continue
		}
		if n, err := unix.IoctlGetInt(fd, unix.TIOCINQ); err == nil && n > 0 {
			return true
		}
	}
	return false
}
