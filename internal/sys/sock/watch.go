package sock

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// ErrSilent is the cause of a connection that its Watch has ended.
var ErrSilent = errors.New("its host has not answered")

// A Watch shuts a TCP connection down once its link counts as cut. The reader sees a hang-up.
type Watch struct {
	fd     FD
	timing timing

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	silence silence
	shrunk  bool
	err     error
}

func (fd FD) watch(timeout time.Duration) *Watch {
	w := &Watch{fd: fd, timing: timingFor(timeout)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(w.timing.quiet, w.look)
	return w
}

func (w *Watch) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	state, established := w.fd.tcpState()
	if !established {
		return
	}
	if state.shrunk != w.shrunk {
		w.shrunk = state.shrunk
		w.fd.limitBackoff(w.timing.timeout, w.shrunk)
	}
	if w.silence.lost(time.Now(), state, w.timing) {
		w.err = fmt.Errorf("%w for %v", ErrSilent, w.timing.timeout)
		_ = w.fd.Shutdown() // fails only if the connection has ended anyway
		return
	}
	w.timer.Reset(w.timing.nextLook(state))
}

// Stop ends the watch. It must be called before the descriptor is closed, since its number will be reused.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
}

// Err returns why the watch has ended the connection, or nil if it has not.
func (w *Watch) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// A Watched is a TCP connection whose reads and writes fail with ErrSilent once its link counts as cut.
type Watched struct {
	net.Conn
	watch *Watch
}

// Watching takes over conn, and closes it on failure.
func Watching(conn *net.TCPConn, timeout time.Duration) (*Watched, error) {
	t := timingFor(timeout)
	// The probes give an idle link something to answer. Where the watch can see them, it gives up first.
	err := conn.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: t.quiet, Interval: t.probe, Count: min(int(timeout/t.probe)+5, 127)})
	rc, rawErr := conn.SyscallConn()
	var fd FD
	err = cmp.Or(err, rawErr)
	if err == nil {
		err = rc.Control(func(raw uintptr) { fd = FD(raw) })
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	fd.limitBackoff(timeout, false)
	return &Watched{conn, fd.watch(timeout)}, nil
}

func (c *Watched) Read(b []byte) (int, error)  { return c.explain(c.Conn.Read(b)) }
func (c *Watched) Write(b []byte) (int, error) { return c.explain(c.Conn.Write(b)) }

func (c *Watched) explain(n int, err error) (int, error) {
	if err != nil {
		err = cmp.Or(c.watch.Err(), err)
	}
	return n, err
}

// Unreachable reports whether the peer's kernel has stopped answering, though maybe not yet for the whole timeout.
func (c *Watched) Unreachable() bool {
	w := c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return false
	}
	state, _ := w.fd.tcpState()
	return state.silent > 2*w.timing.quiet && (state.waiting || state.idle)
}

// Detach returns a new descriptor for the connection, with a watch of its own. The caller still closes c.
func (c *Watched) Detach() (FD, *Watch, error) {
	fd, err := Detach(c.Conn.(*net.TCPConn))
	if err != nil {
		return fd, nil, err
	}
	return fd, fd.watch(c.watch.timing.timeout), nil
}

// Close ends the watch and the connection.
func (c *Watched) Close() error {
	c.watch.Stop()
	return c.Conn.Close()
}
