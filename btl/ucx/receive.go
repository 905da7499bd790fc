//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// maxOutOfOrder bounds how far a batch may be ahead of its turn.
const maxOutOfOrder = 1 << 16

// input is the receiving half of a connection.
type input struct {
	theirToken [macSize]byte
	received   uint32
	// outOfOrder holds the batches that came before their turn: UCX promises no order.
	outOfOrder map[uint32][]byte
	// discarding says that nothing more is delivered.
	discarding bool
}

// receive takes a batch. One without its sender's token is dropped, and harms nobody.
func (m *module) receive(b []byte) {
	if len(b) < batchHeader {
		return
	}
	c := m.sender(btl.PeerID(le.Uint32(b[macSize:])), b[:macSize])
	if c == nil || c.discarding {
		return
	}
	raw.RaceSync()
	if err := c.order(le.Uint32(b[macSize+4:]), b[batchHeader:]); errors.Is(err, errHungUp) {
		c.discarding = true
		c.fail(err)
	} else if err != nil {
		c.disconnect(err)
	}
}

func (m *module) sender(from btl.PeerID, token []byte) *conn {
	c := m.latest
	if c == nil || c.peer != from {
		c = m.conns[from]
	}
	var want [macSize]byte
	if c != nil {
		want = c.theirToken
	} else {
		want = m.self.token(&m.cfg.Secret, from)
	}
	// Comparing by words takes constant time, as package subtle does, and is much faster.
	if (le.Uint64(want[:])^le.Uint64(token))|(le.Uint64(want[8:])^le.Uint64(token[8:])) != 0 {
		return nil
	}
	if c == nil {
		c = m.conn(from)
	}
	m.latest = c
	return c
}

// order delivers a batch in its turn, and then those that waited for it.
func (c *conn) order(number uint32, frames []byte) error {
	if ahead := number - c.received; ahead > maxOutOfOrder {
		return fmt.Errorf("%w: batch %d where %d was due", btl.ErrProtocol, number, c.received)
	} else if ahead > 0 {
		if c.outOfOrder == nil {
			c.outOfOrder = map[uint32][]byte{}
		}
		c.outOfOrder[number] = slices.Clone(frames)
		return nil
	}
	for more := true; more; {
		if err := c.deliver(frames); err != nil {
			return err
		}
		c.received++
		frames, more = c.outOfOrder[c.received]
		if more {
			delete(c.outOfOrder, c.received)
		}
	}
	return nil
}

func (c *conn) deliver(b []byte) (err error) {
	for len(b) > 0 && err == nil {
		if len(b) < frameHeader || int(le.Uint32(b)&(controlBit-1)) > min(len(b)-frameHeader, maxMessage) {
			return fmt.Errorf("%w: a frame runs past its batch", btl.ErrProtocol)
		}
		word := le.Uint32(b)
		end := frameHeader + int(word&(controlBit-1))
		if msg := b[frameHeader:end:end]; word&controlBit != 0 {
			err = c.handleControl(control(word>>24), msg)
		} else if !c.m.closed {
			err = c.m.cfg.Router.Deliver(c.peer, btl.Tag(word>>24), msg)
		}
		b = b[end:]
	}
	return err
}

func (c *conn) handleControl(kind control, msg []byte) error {
	switch {
	case kind == hello:
		if c.ep == 0 && c.err == nil && !c.m.closed {
			// A peer that has gone already may still have messages to deliver.
			if err := c.dial(msg); err != nil {
				c.fail(fmt.Errorf("connect back: %w", err))
			}
		}
	case kind == goodbye:
		return errHungUp
	case kind == askLease && len(msg) == 24:
		c.lend(le.Uint64(msg), le.Uint64(msg[8:]), le.Uint64(msg[16:]) != 0)
	case kind == returnLease && len(msg) == 8:
		c.endLease(le.Uint64(msg))
	case kind == grantLease && len(msg) >= 32 && le.Uint64(msg[24:]) <= uint64(len(msg)-32):
		if r := c.borrower(le.Uint64(msg)); r != nil {
			split := 32 + le.Uint64(msg[24:])
			r.granted(le.Uint64(msg[8:]), int(le.Uint64(msg[16:])), msg[32:split], msg[split:])
		}
	case kind == revokeLease && len(msg) == 8:
		if r := c.borrower(le.Uint64(msg)); r != nil {
			r.revoke(btl.ErrKeyRevoked)
		}
	default:
		return fmt.Errorf("%w: control message %d of %d bytes", btl.ErrProtocol, kind, len(msg))
	}
	return nil
}
