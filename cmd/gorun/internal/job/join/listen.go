package join

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// acceptPause spaces the attempts to accept while descriptors are short.
const acceptPause = 100 * time.Millisecond

// A Listener admits the callers that hold its secret. All others stay under the limits of sock.Lobby.
type Listener struct {
	socket  net.Listener
	config  *tls.Config
	timeout time.Duration

	admitted chan *Conn
	open     context.Context
	cancel   context.CancelFunc
	// trouble is the latest reason why a host of the job may have been kept out.
	trouble atomic.Pointer[string]
}

// CheckRoom fails if this process cannot hold so many connections. Their callers could not tell why they get no answer.
func CheckRoom(conns int) error {
	const otherFiles = 32
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < uint64(conns+otherFiles) {
		return fmt.Errorf("gorun needs %d open files to reach the nodes, but ulimit -n is %d", conns+otherFiles, files.Cur)
	}
	return nil
}

// Listen listens at a TCP address, such as ":0" for any port on all interfaces.
func (ch Channel) Listen(address string) (*Listener, error) {
	config, err := ch.tlsConfig()
	if err != nil {
		return nil, err
	}
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // Multipath TCP hides the connection state that sock.Watching reads
	socket, err := plain.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	l := &Listener{socket: socket, config: config, timeout: ch.Timeout, admitted: make(chan *Conn)}
	l.open, l.cancel = context.WithCancel(context.Background())
	go l.serve()
	return l, nil
}

// Port returns the port at which l listens.
func (l *Listener) Port() int { return l.socket.Addr().(*net.TCPAddr).Port }

// Accept returns the next caller that has proved itself and greeted. Any goroutine may call it.
func (l *Listener) Accept(ctx context.Context) (*Conn, error) {
	select {
	case c := <-l.admitted:
		return c, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Trouble returns a clause that may explain why a host has not come, or "".
func (l *Listener) Trouble() string {
	if text := l.trouble.Load(); text != nil {
		return *text
	}
	return ""
}

// Close stops listening, and hangs up on all callers that Accept has not returned.
func (l *Listener) Close() {
	l.cancel()
	l.socket.Close()
}

func (l *Listener) serve() {
	lobby := sock.NewLobby()
	watch := func(conn net.Conn) (net.Conn, error) { return sock.Watching(conn.(*net.TCPConn), l.timeout) }
	for {
		caller, err := lobby.Accept(l.socket, watch)
		switch {
		case err == nil:
			go l.answer(caller)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			l.trouble.Store(new(err.Error()))
			time.Sleep(acceptPause)
		}
	}
}

func (l *Listener) answer(caller *sock.Caller) {
	keep := context.AfterFunc(l.open, func() { caller.Close() })
	c, err := l.admit(caller)
	if !keep() || err != nil {
		caller.Close()
		return
	}
	select {
	case l.admitted <- c:
	case <-l.open.Done():
		caller.Close()
	}
}

func (l *Listener) admit(caller *sock.Caller) (*Conn, error) {
	c := &Conn{Conn: tls.Server(caller, l.config), timeout: l.timeout}
	if err := c.Handshake(); err != nil {
		// The caller checks the key first, and says so in an alert for which crypto/tls exports no type.
		if strings.HasSuffix(err.Error(), "tls: bad certificate") {
			host, _, _ := net.SplitHostPort(caller.RemoteAddr().String())
			l.trouble.Store(new("a caller from " + host + " had another secret"))
		}
		return nil, err
	}
	if err := caller.Admit(); err != nil {
		return nil, err
	}
	return c, c.hear()
}
