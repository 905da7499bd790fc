package sm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// An offer hands a ring to a peer. Messages can go into the ring before the peer has it.
type offer struct {
	m    *module
	peer btl.PeerID
	to   address
	// ring stays open until the peer has taken it, in case it must be sent again.
	ring *os.File
	bell *doorbell

	// began and conn belong to the latest attempt.
	began time.Time
	conn  *net.UnixConn
}

// start offers the ring without waiting. It makes the first attempt itself, so that the peer gets a message even if
// its sender exits right after sending it.
func (o *offer) start() {
	err := o.send()
	o.m.watchers.Go(func() {
		err := o.retry(err)
		o.ring.Close()
		if err != nil {
			o.m.report(event{peer: o.peer, lost: err})
			return
		}
		defer o.conn.Close()
		defer context.AfterFunc(o.m.ctx, func() { o.conn.Close() })()
		o.m.answerBell(o.conn, o.peer)
	})
}

func (o *offer) send() (err error) {
	o.began = time.Now()
	if o.conn, err = net.DialUnix("unix", nil, o.to.socket()); err != nil {
		return err
	}
	err = sock.CheckUser(o.conn)
	if err == nil {
		o.bell.attach(o.conn)
		err = sock.WriteWithFile(o.conn, o.m.hello(o.m.cfg.Self, o.to), o.ring)
	}
	if err != nil {
		o.conn.Close()
	}
	return err
}

// retry repeats the offer until the peer has the ring or is gone. err is the result of the first attempt.
func (o *offer) retry(err error) error {
	for backoff := new(sock.Backoff); ; err = o.send() {
		if err == nil {
			err = o.awaitReceipt()
			if err == nil {
				return nil
			}
		}
		// The peer's backlog may be full, or this user may have too many descriptors on their way.
		busy := errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ETOOMANYREFS)
		if !busy && !sock.Dropped(err, o.began) || !backoff.Wait(o.m.ctx) {
			return err
		}
	}
}

func (o *offer) awaitReceipt() error {
	conn := o.conn
	defer context.AfterFunc(o.m.ctx, func() { conn.Close() })()
	if _, err := conn.Read(make([]byte, len(bellByte))); err != nil {
		conn.Close()
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	return nil
}
