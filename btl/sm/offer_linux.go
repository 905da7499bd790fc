package sm

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// An offer hands this module's segment to a peer, and gets the peer's. Messages can be sent before the peer has it.
type offer struct {
	m    *module
	peer *peer
	to   address

	// began and conn belong to the latest attempt.
	began time.Time
	conn  *net.UnixConn
}

// start makes the offer without waiting. It makes the first attempt itself, so that the peer gets a message even if
// its sender exits right after sending it.
func (o *offer) start() {
	err := o.send()
	o.m.watchers.Go(func() {
		if err := o.retry(err); err != nil {
			o.m.awaitCallers() // the peer may have called too, and left messages
			gone := errors.Is(err, errHungUp) || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EPIPE)
			o.m.report(event{peer: o.peer, lost: err, gone: gone && !o.peer.bell.linked()})
		}
	})
}

func (o *offer) send() (err error) {
	o.began = time.Now()
	if o.conn, err = net.DialUnix("unix", nil, o.to.socket()); err != nil {
		return err
	}
	err = sock.CheckUser(o.conn)
	if err == nil {
		err = sock.WriteWithFile(o.conn, o.m.hello(o.m.cfg.Self, o.peer.seat, o.to), o.m.segment.File)
	}
	if err != nil {
		o.conn.Close()
		return err
	}
	attach(&o.peer.bell.call, o.conn)
	o.m.announceEarly(o.peer)
	return nil
}

// retry repeats the offer until the peer has answered or is gone. err is the result of the first attempt.
func (o *offer) retry(err error) error {
	for backoff := new(sock.Backoff); ; err = o.send() {
		if err == nil {
			err = o.awaitWelcome()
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

func (o *offer) awaitWelcome() error {
	conn := o.conn
	defer context.AfterFunc(o.m.ctx, func() { conn.Close() })()
	welcome := make([]byte, welcomeSize)
	_, file, err := sock.ReadWithFile(conn, welcome)
	if err != nil {
		conn.Close()
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	defer file.Close()
	o.m.link(o.peer, conn, file, int(binary.LittleEndian.Uint32(welcome)))
	return nil
}
