package agent

import "golang.org/x/sys/unix"

// fionread is the ioctl FIONREAD.
const fionread = unix.TIOCINQ
