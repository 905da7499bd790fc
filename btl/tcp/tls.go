package tcp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// An encrypted connection is a relay between the network and a socket pair. The
// module gets the pair's other end, and treats it like any connection.

// drainTimeout bounds how long a relay goes on sending after the module has hung up.
const drainTimeout = time.Second

// maxRecord is the most data that a TLS record holds, and so that one read returns.
const maxRecord = 16 << 10

// tlsConfig derives a key that is this pair's alone, and accepts no other.
// So a connection cannot be diverted, even to another process of the job.
func (id *identity) tlsConfig(peer btl.PeerID) (*tls.Config, error) {
	label := fmt.Sprintf("gorun tls %d %d", min(id.self, peer), max(id.self, peer))
	return sock.PinnedTLS(id.secret[:], label, errOtherKey)
}

var errOtherKey = errors.New("the other end has the wrong key")

// A fileConn is a socket as crypto/tls wants it. net.FileConn would reset its keep-alive times.
type fileConn struct{ *os.File }

func (fileConn) LocalAddr() net.Addr  { return nil }
func (fileConn) RemoteAddr() net.Addr { return nil }

// encrypt takes over an admitted connection, and returns the end of its relay.
func (c *connector) encrypt(ctx context.Context, fd sock.FD, w *wire, peer btl.PeerID) (_ sock.FD, err error) {
	socket := fileConn{os.NewFile(uintptr(fd), "tcp")}
	defer func() {
		if err != nil {
			w.Stop()
			socket.Close()
			err = fmt.Errorf("start TLS: %w", cmp.Or(w.Err(), err))
		}
	}()
	config, err := c.tlsConfig(peer)
	if err != nil {
		return noFD, err
	}
	secure := tls.Client(socket, config)
	if c.self < peer {
		secure = tls.Server(socket, config)
	}
	if err := secure.HandshakeContext(ctx); err != nil {
		return noFD, err
	}
	plain, inner, err := sock.Pair()
	if err != nil {
		return noFD, err
	}
	c.running.Go(func() { c.relay(secure, plain, w) })
	return inner, nil
}

// relay copies both ways until each has ended.
func (c *connector) relay(secure *tls.Conn, plain *net.UnixConn, w *wire) {
	socket := secure.NetConn()
	defer socket.Close()
	defer w.Stop()
	defer plain.Close()
	defer context.AfterFunc(c.ctx, func() {
		_ = errors.Join(socket.SetWriteDeadline(time.Now().Add(drainTimeout)), plain.SetDeadline(time.Now().Add(drainTimeout)))
	})()
	note := func(err error) {
		if err != nil {
			w.broke.CompareAndSwap(nil, &err)
		}
	}
	received := make(chan struct{})
	go func() {
		defer close(received)
		_, err := io.CopyBuffer(struct{ io.Writer }{plain}, secure, make([]byte, maxRecord))
		note(err)
		_ = plain.CloseWrite() // the module reads what is left, and then hangs up
		_ = socket.SetWriteDeadline(time.Now().Add(drainTimeout))
	}()
	err := forward(secure, plain)
	note(err)
	switch {
	case err == nil:
		_ = socket.SetReadDeadline(time.Now())
	case isReset(err):
		// Reading ends by itself after the peer's last messages, however late the module takes them.
	default:
		_ = socket.SetReadDeadline(time.Now().Add(drainTimeout))
	}
	<-received
}

func isReset(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

type relayBuffer = [2 * maxRecord]byte

var relayBuffers = sync.Pool{New: func() any { return new(relayBuffer) }}

// forward is io.Copy, but holds no buffer while it waits for src.
func forward(dst io.Writer, src *net.UnixConn) error {
	rc, err := src.SyscallConn()
	if err != nil {
		return err
	}
	var buf *relayBuffer
	var n int
	var readErr error
	read := func(fd uintptr) (done bool) {
		buf = relayBuffers.Get().(*relayBuffer)
		if n, readErr = sock.FD(fd).Read(buf[:], nil); n == 0 {
			relayBuffers.Put(buf)
		}
		return n > 0 || readErr != nil
	}
	for err == nil {
		if err = rc.Read(read); err != nil || errors.Is(readErr, io.EOF) || isReset(readErr) {
			return err
		}
		if readErr != nil {
			return readErr
		}
		_, err = dst.Write(buf[:n])
		relayBuffers.Put(buf)
	}
	return err
}
