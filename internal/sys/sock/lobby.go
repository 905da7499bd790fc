package sock

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The caps on connections that have yet to prove themselves.
const (
	// MaxCallers is the number that a lobby holds, if the process may open 16 times as many files.
	MaxCallers = 256
	// MaxCallerBytes is how much is read from each.
	MaxCallerBytes = 16 << 10
	// A caller is dropped after maxStay, or after minStay if another needs its place.
	minStay = 500 * time.Millisecond
	maxStay = 20 * time.Second
)

// A Lobby bounds the accepted connections that have yet to prove themselves. When it is full the
// oldest makes way, so strangers cannot keep a peer out, and a peer that is dropped calls again.
type Lobby struct {
	places int
	// left signals that a place has become free.
	left chan struct{}

	mu      sync.Mutex
	callers []*Caller
}

// NewLobby returns an empty lobby, which several listeners may share.
func NewLobby() *Lobby {
	l := &Lobby{places: MaxCallers, left: make(chan struct{}, 1)}
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		l.places = int(min(max(files.Cur/16, 1), MaxCallers))
	}
	return l
}

// A Caller is a connection in a lobby. It leaves by Admit or Close.
type Caller struct {
	net.Conn
	lobby   *Lobby
	arrived time.Time
	expiry  *time.Timer
	// allowance is the number of bytes that may still be read before admission.
	allowance int
	admitted  atomic.Bool
}

// Accept waits for a connection, and then for a place for it. prepare may wrap
// the connection, or refuse it by closing it and returning an error.
func (l *Lobby) Accept(listener net.Listener, prepare func(net.Conn) (net.Conn, error)) (*Caller, error) {
	for {
		waiting := l.count()
		conn, err := listener.Accept()
		if err != nil && (waiting == 0 || errors.Is(err, net.ErrClosed)) {
			return nil, err
		}
		if err != nil {
			// The process is most likely out of descriptors, and dropping a caller frees one.
			if l.count() >= waiting {
				l.makeWay()
			}
			continue
		}
		if conn, err = prepare(conn); err != nil {
			continue
		}
		c := &Caller{Conn: conn, lobby: l, allowance: MaxCallerBytes}
		for !l.enter(c) {
			l.makeWay()
		}
		return c, nil
	}
}

func (l *Lobby) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.callers)
}

func (l *Lobby) enter(c *Caller) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.callers) == l.places {
		return false
	}
	c.arrived, c.expiry = time.Now(), time.AfterFunc(maxStay, c.drop)
	l.callers = append(l.callers, c)
	return true
}

// makeWay waits until a caller may have left, or drops the oldest once it has had its time.
func (l *Lobby) makeWay() {
	l.mu.Lock()
	if len(l.callers) == 0 {
		l.mu.Unlock()
		return
	}
	oldest := l.callers[0]
	l.mu.Unlock()
	select {
	case <-l.left:
	case <-time.After(minStay - time.Since(oldest.arrived)):
		oldest.drop()
	}
}

// leave reports whether the caller was still in the lobby.
func (c *Caller) leave() bool {
	l := c.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.callers, c)
	if i < 0 {
		return false
	}
	l.callers = slices.Delete(l.callers, i, i+1)
	c.expiry.Stop()
	select {
	case l.left <- struct{}{}:
	default:
	}
	return true
}

func (c *Caller) drop() {
	if c.leave() {
		c.Conn.Close()
	}
}

// Admit lifts the caps from a caller that has proved itself. It fails if the caller has been dropped.
func (c *Caller) Admit() error {
	if !c.leave() {
		return net.ErrClosed
	}
	c.admitted.Store(true)
	return nil
}

var errTooManyBytes = fmt.Errorf("it sent %d bytes without proving itself", MaxCallerBytes)

func (c *Caller) Read(b []byte) (int, error) {
	switch {
	case c.admitted.Load():
		return c.Conn.Read(b)
	case c.allowance == 0:
		return 0, errTooManyBytes
	}
	n, err := c.Conn.Read(b[:min(len(b), c.allowance)])
	c.allowance -= n
	return n, err
}

// Close closes the connection, whether or not it has been admitted.
func (c *Caller) Close() error {
	defer c.leave()
	return c.Conn.Close()
}
