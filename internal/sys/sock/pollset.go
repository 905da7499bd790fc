package sock

import "golang.org/x/sys/unix"

// A PollSet is the arguments of one poll(2). Blocking in that call costs far less than parking a goroutine. It may
// be used without any lock: if a socket has been closed meanwhile, the wait only ends early or late.
type PollSet [2]unix.PollFd

// With returns p waiting also for input on fd and, if output is set, for room.
func (p PollSet) With(fd FD, output bool) PollSet {
	p[1] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	if output {
		p[1].Events |= unix.POLLOUT
	}
	return p
}

// Wait reports whether a socket has become ready within a millisecond.
func (p PollSet) Wait() bool {
	n, _ := unix.Poll(p[:], 1) // an interruption is only an early end
	return n > 0
}
