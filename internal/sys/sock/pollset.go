package sock

import "golang.org/x/sys/unix"

// A Doze is a wait for sockets inside the kernel, which costs far less than parking a goroutine.
// It may be used without any lock: if a socket has been closed meanwhile, it only ends early or late.
type Doze [2]unix.PollFd

// With returns d waiting also for input on fd and, if output is set, for room.
func (d Doze) With(fd FD, output bool) Doze {
	d[1] = (unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	if output {
		d[1].Events |= unix.POLLOUT
	}
	return d
}

// Wait reports whether a socket has become ready within a millisecond.
func (d Doze) Wait() bool {
	n, _ := unix.Poll(d[:], 1) // an interruption is only an early end
	return n > 0
}
