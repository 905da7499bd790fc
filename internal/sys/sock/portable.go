//go:build !linux || portable

// This file needs only POSIX. The build tag "portable" selects it on Linux too, so that it can be tested there.

package sock

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func (fd FD) read(first, _ []byte) (int, syscall.Errno) { return split(unix.Read(int(fd), first)) }

func (fd FD) write(first, second []byte) (int, syscall.Errno) {
	return split(unix.Writev(int(fd), [][]byte{first, second}))
}

func split(n int, err error) (int, syscall.Errno) {
	var errno syscall.Errno
	errors.As(err, &errno)
	return n, errno
}

// tcpState cannot tell: here only keep-alive probes notice a cut link.
func (fd FD) tcpState() (_ tcpState, established bool) { return tcpState{}, false }

// KnowsFlow says that Watch.Flow works here.
const KnowsFlow = false

func (fd FD) flow() (Flow, bool) { return Flow{}, false }

// Queued cannot tell.
func (fd FD) Queued() int { return 0 }

func (fd FD) limitUnsent(int) {}

func (fd FD) awaitBytes(int) {}

func (fd FD) limitBackoff(time.Duration, bool) {}

// SetCongestionControl fails: POSIX has no such choice.
func (fd FD) SetCongestionControl(string) error { return errors.ErrUnsupported }

// A Set tells which of its sockets need attention. It is not safe for concurrent use.
type Set struct {
	ready []FD
	// A byte in the pipe makes the sleeper look at the fields below again.
	pipeOut, pipeIn *os.File
	gone            chan struct{}

	mu    sync.Mutex
	fds   []unix.PollFd
	armed bool
}

// NewSet returns an empty set that calls wake when it is armed and a socket is ready.
func NewSet(wake func()) (*Set, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &Set{pipeOut: r, pipeIn: w, gone: make(chan struct{})}
	go s.sleep(wake)
	return s, nil
}

func (s *Set) sleep(wake func()) {
	defer close(s.gone)
	var signals [256]byte
	pipe := unix.PollFd{Fd: int32(s.pipeOut.Fd()), Events: unix.POLLIN}
	for fds := []unix.PollFd{pipe}; ; {
		s.mu.Lock()
		fds = fds[:1]
		if s.armed {
			fds = append(fds, s.fds...)
		}
		s.mu.Unlock()
		if n, _ := unix.Poll(fds, -1); n <= 0 {
			continue
		}
		if fds[0].Revents == 0 {
			s.Disarm()
			wake()
		} else if _, err := s.pipeOut.Read(signals[:]); err != nil {
			return
		}
	}
}

// change runs f under the lock, and has the sleeper take up the result.
func (s *Set) change(f func()) error {
	s.mu.Lock()
	f()
	armed := s.armed
	s.mu.Unlock()
	if !armed {
		return nil
	}
	_, err := s.pipeIn.Write([]byte{0})
	return err
}

// Arm asks for one wake-up, at once if a socket is ready already.
func (s *Set) Arm() { _ = s.change(func() { s.armed = true }) }

// Disarm withdraws the request.
func (s *Set) Disarm() { _ = s.change(func() { s.armed = false }) }

// Change replaces what fd is watched for. A socket that is watched for nothing is not in the set.
func (s *Set) Change(fd FD, from, to Interest) error {
	if from == to {
		return nil
	}
	return s.change(func() {
		s.fds = slices.DeleteFunc(s.fds, func(p unix.PollFd) bool { return FD(p.Fd) == fd })
		if to != 0 {
			s.fds = append(s.fds, unix.PollFd{Fd: int32(fd), Events: int16(to)})
		}
	})
}

// Ready returns the sockets that are ready now, valid until the next call.
func (s *Set) Ready() []FD {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = s.ready[:0]
	if n, _ := unix.Poll(s.fds, 0); n > 0 {
		for _, p := range s.fds {
			if p.Revents != 0 {
				s.ready = append(s.ready, FD(p.Fd))
			}
		}
	}
	return s.ready
}

// Close frees the set, but not its sockets.
func (s *Set) Close() error {
	err := s.pipeIn.Close()
	<-s.gone
	return errors.Join(err, s.pipeOut.Close())
}
