//go:build !portable

package sock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A Set tells which of its sockets need attention. It is not safe for concurrent use.
type Set struct {
	*Gate
	epoll  int
	events [64]unix.EpollEvent
	ready  []FD
}

// NewSet returns an empty set that calls wake when it is armed and a socket is ready.
func NewSet(wake func()) (*Set, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	gate, err := NewGate(epoll, wake)
	if err != nil {
		unix.Close(epoll)
		return nil, err
	}
	return &Set{Gate: gate, epoll: epoll}, nil
}

// Change replaces what fd is watched for. A socket that is watched for nothing is not in the set.
func (s *Set) Change(fd FD, from, to Interest) error {
	op := unix.EPOLL_CTL_MOD
	switch {
	case from == to:
		return nil
	case from == 0:
		op = unix.EPOLL_CTL_ADD
	case to == 0:
		op = unix.EPOLL_CTL_DEL
	}
	return s.control(op, fd, uint32(to)) // epoll numbers these events as poll does
}

func (s *Set) control(op int, fd FD, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.epoll, op, int(fd), &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

// Ready returns some of the sockets that are ready now, valid until the next call.
func (s *Set) Ready() []FD {
	s.ready = s.ready[:0]
	for _, e := range epollNow(s.epoll, s.events[:]) {
		s.ready = append(s.ready, FD(e.Fd))
	}
	return s.ready
}

// Close frees the set, but not its sockets.
func (s *Set) Close() error { return errors.Join(s.Gate.Close(), unix.Close(s.epoll)) }
