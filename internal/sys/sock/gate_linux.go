//go:build !portable

package sock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A Gate sleeps on a descriptor through Go's network poller, but only while armed.
// Handing the descriptor itself to that poller would wake a thread for every
// packet, also while a goroutine is already polling for it.
type Gate struct {
	file    *os.File
	epoll   int
	watched int
	gone    chan struct{}
}

// NewGate returns a gate that calls wake, on its own goroutine, when it is armed and fd is readable.
func NewGate(fd int, wake func()) (*Gate, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = errors.Join(unix.SetNonblock(epoll, true), unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	g := &Gate{file: os.NewFile(uintptr(epoll), "epoll"), epoll: epoll, watched: fd, gone: make(chan struct{})}
	rc, connErr := g.file.SyscallConn()
	if err = errors.Join(err, connErr); err != nil {
		g.file.Close()
		return nil, err
	}
	go func() {
		defer close(g.gone)
		var events [1]unix.EpollEvent
		// This returns when the file is closed.
		_ = rc.Read(func(uintptr) bool {
			// This must be an ordinary system call, because a raw one does not wake the runtime's monitor after an idle time.
			// Without the monitor, nothing would preempt an application that goes on to compute.
			if n, _ := unix.EpollWait(epoll, events[:], 0); n > 0 {
				wake()
			}
			return false
		})
	}()
	return g, nil
}

// Arm asks for one wake-up, at once if the descriptor is readable already.
func (g *Gate) Arm() { g.watch(unix.EPOLLIN) }

// Disarm withdraws the request.
func (g *Gate) Disarm() { g.watch(0) }

func (g *Gate) watch(events uint32) {
	// Changing an existing entry allocates nothing and so cannot fail.
	_ = unix.EpollCtl(g.epoll, unix.EPOLL_CTL_MOD, g.watched, &unix.EpollEvent{Events: events | unix.EPOLLONESHOT})
}

// Close ends the gate's goroutine.
func (g *Gate) Close() error {
	err := g.file.Close()
	<-g.gone
	return err
}
