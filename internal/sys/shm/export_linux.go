package shm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

type (
	name   [nameSize]byte
	ticket [ticketSize]byte
)

// noSocket is the name in a handle that only this process can use.
var noSocket name

// exports is this process's exported files. Its server runs while any of their handles names it, and served counts those.
var exports struct {
	sync.Mutex
	files  map[ticket]*os.File
	server *server
	served int
}

// Export returns a handle by which this user's processes can Import a segment's file, until Unexport or until f closes.
// They get the descriptor over an abstract socket, so they may be in any user or PID namespace.
// The handle is nil if f is, or if no socket can be opened.
func Export(f *os.File) []byte {
	if f == nil {
		return nil
	}
	exports.Lock()
	defer exports.Unlock()
	if exports.server == nil {
		s, err := startServer()
		if err != nil {
			return nil
		}
		exports.server = s
	}
	exports.served++
	return newHandle(exports.server.name, f)
}

// ExportInProcess is Export for importers in this process. It opens no socket, so it also works in a synctest bubble.
func ExportInProcess(f *os.File) []byte {
	if f == nil {
		return nil
	}
	exports.Lock()
	defer exports.Unlock()
	return newHandle(noSocket, f)
}

func newHandle(socket name, f *os.File) []byte {
	var t ticket
	rand.Read(t[:])
	if exports.files == nil {
		exports.files = map[ticket]*os.File{}
	}
	exports.files[t] = f
	return append(socket[:], t[:]...)
}

func exported(t ticket) *os.File {
	exports.Lock()
	defer exports.Unlock()
	return exports.files[t]
}

// Unexport withdraws a handle, which may be nil. It is called once. Existing mappings stay.
func Unexport(handle []byte) {
	if handle == nil {
		return
	}
	exports.Lock()
	delete(exports.files, ticket(handle[nameSize:]))
	if name(handle) != noSocket {
		exports.served--
	}
	var unused *server
	if exports.served == 0 {
		unused, exports.server = exports.server, nil
	}
	exports.Unlock()
	if unused != nil {
		unused.stop()
	}
}

func socketName(name []byte) string { return fmt.Sprintf("@gorun-shm-%x", name) }

// A server answers each ticket with its file.
type server struct {
	name       name
	listener   *net.UnixListener
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

func startServer() (*server, error) {
	s := new(server)
	rand.Read(s.name[:])
	var err error
	s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socketName(s.name[:])})
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	s.goroutines.Go(func() { s.accept(ctx) })
	return s, nil
}

func (s *server) accept(ctx context.Context) {
	lobby, backoff := sock.NewLobby(), new(sock.Backoff)
	for {
		caller, err := lobby.Accept(s.listener, sock.OwnUserOnly)
		if err == nil {
			s.goroutines.Go(func() { answer(ctx, caller) })
		} else if !backoff.Wait(ctx) { // a shortage of descriptors may pass
			return
		}
	}
}

// answer hangs up on a caller whose ticket is unknown.
func answer(ctx context.Context, caller *sock.Caller) {
	defer caller.Close()
	defer context.AfterFunc(ctx, func() { caller.Close() })()
	var t ticket
	if _, err := io.ReadFull(caller, t[:]); err != nil {
		return
	}
	f := exported(t)
	for backoff := new(sock.Backoff); f != nil; {
		// The kernel limits the descriptors that one user has on their way. After any other error the caller sees a hang-up.
		err := sock.WriteWithFile(caller.Conn.(*net.UnixConn), []byte{1}, f)
		if !errors.Is(err, syscall.ETOOMANYREFS) || !backoff.Wait(ctx) {
			return
		}
	}
}

func (s *server) stop() {
	s.cancel()
	s.listener.Close()
	s.goroutines.Wait()
}
