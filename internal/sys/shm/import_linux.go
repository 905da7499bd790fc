package shm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// held has the files that Hold has fetched.
var held = struct {
	sync.Mutex
	files map[ticket]*heldFile
}{files: map[ticket]*heldFile{}}

type heldFile struct {
	*os.File
	holders int
}

// Import maps the first size bytes of the segment that a handle names. Unless the handle is held, it waits for a
// goroutine of the owner, which needs none of the library's locks.
func Import(handle []byte, size int) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), ImportTimeout)
	defer cancel()
	return ImportContext(ctx, handle, size)
}

// ImportContext is Import that waits for the owner until ctx ends.
func ImportContext(ctx context.Context, handle []byte, size int) ([]byte, error) {
	f, release, err := hold(ctx, handle)
	if err != nil {
		return nil, err
	}
	defer release()
	return Map(f, size)
}

// ImportSegment is ImportContext for a caller that will Export the segment in turn, and so needs a descriptor of its own.
func ImportSegment(ctx context.Context, handle []byte, size int) (*Segment, error) {
	f, release, err := hold(ctx, handle)
	if err != nil {
		return nil, err
	}
	defer release()
	rc, err := f.SyscallConn()
	if err != nil {
		return nil, err
	}
	var own int
	controlErr := rc.Control(func(fd uintptr) { own, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(controlErr, err); err != nil {
		return nil, fmt.Errorf("import shared memory: %w", err)
	}
	s := &Segment{File: os.NewFile(uintptr(own), f.Name())}
	if s.Bytes, err = Map(s.File, size); err != nil {
		s.CloseFile()
		return nil, err
	}
	return s, nil
}

// Hold fetches the file that a handle names, however long its owner takes. Until release, Import need not wait.
func Hold(ctx context.Context, handle []byte) (release func(), err error) {
	_, release, err = hold(ctx, handle)
	return release, err
}

func hold(ctx context.Context, handle []byte) (f *os.File, release func(), err error) {
	if len(handle) != HandleSize {
		return nil, nil, errors.New("import shared memory: no handle")
	}
	t := ticket(handle[nameSize:])
	if name(handle) == noSocket {
		return exported(t), func() {}, nil
	}
	h := t.take(nil)
	if h == nil {
		if f, err = fetch(ctx, handle); err != nil {
			return nil, nil, fmt.Errorf("import shared memory: %w", err)
		}
		h = t.take(f)
	}
	return h.File, t.release, nil
}

// take counts another holder of a ticket's file, and returns nil if there is no file. It takes over fetched, if any.
func (t ticket) take(fetched *os.File) *heldFile {
	held.Lock()
	defer held.Unlock()
	h := held.files[t]
	switch {
	case h == nil && fetched == nil:
		return nil
	case h == nil:
		h = &heldFile{File: fetched}
		held.files[t] = h
	case fetched != nil:
		fetched.Close()
	}
	h.holders++
	return h
}

func (t ticket) release() {
	held.Lock()
	defer held.Unlock()
	h := held.files[t]
	h.holders--
	if h.holders == 0 {
		h.Close()
		delete(held.files, t)
	}
}

func fetch(ctx context.Context, handle []byte) (f *os.File, err error) {
	err = sock.CallUnix(ctx, socketName(handle[:nameSize]), func(conn *net.UnixConn) (err error) {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		f, err = request(conn, handle[nameSize:])
		return err
	})
	return f, err
}

func request(conn *net.UnixConn, ticket []byte) (*os.File, error) {
	if err := sock.CheckUser(conn); err != nil {
		return nil, err
	}
	if _, err := conn.Write(ticket); err != nil {
		return nil, err
	}
	_, f, err := sock.ReadWithFile(conn, make([]byte, 1))
	if err == nil && f == nil {
		err = errors.New("no descriptor came")
	}
	return f, err
}
