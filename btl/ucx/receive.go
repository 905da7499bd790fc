//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// maxOutOfOrder bounds how far a batch may be ahead of its turn.
const maxOutOfOrder = 1 << 16

// input is the receiving half of a connection.
type input struct {
	theirToken   uint64
	received     uint32
	receivedHead head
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
	from, token := btl.PeerID(le.Uint32(b[8:])), le.Uint64(b)
	c := m.latest
	if c == nil || c.peer != from {
		c = m.sender(from, token)
	}
	if c == nil || c.theirToken != token || c.discarding {
		return
	}
	raw.RaceSync()
	// This answers a goodbye too, which ends the peer's wait if closing the endpoint cuts its acknowledgement off.
	if err := c.order(b); err != nil {
		c.disconnect(err)
	}
}

// sender returns a peer's connection. It makes one only for a peer that shows its token.
func (m *module) sender(from btl.PeerID, token uint64) *conn {
	c := m.conns[from]
	if c == nil && token == m.self.token(&m.cfg.Secret, from) {
		c = m.conn(from)
	}
	m.latest = c
	return c
}

// order delivers a batch in its turn, and then those that waited for it.
func (c *conn) order(b []byte) error {
	number := le.Uint32(b[12:]) & numberMask
	if number != c.received {
		return c.postpone(number, b)
	}
	for b != nil {
		frames, ok := c.receivedHead.restore(b[batchHeader:], b[15], &c.m.restored)
		if !ok {
			return fmt.Errorf("%w: a batch of %d bytes that omits the words %08b", btl.ErrProtocol, len(b), b[15])
		}
		if err := c.deliver(frames); err != nil {
			return err
		}
		c.received = (c.received + 1) & numberMask
		b = nil
		if len(c.outOfOrder) > 0 {
			b = c.outOfOrder[c.received]
			delete(c.outOfOrder, c.received)
		}
	}
	return nil
}

// postpone keeps a batch that has come before its turn.
func (c *conn) postpone(number uint32, b []byte) error {
	if (number-c.received)&numberMask > maxOutOfOrder {
		return fmt.Errorf("%w: batch %d where %d was due", btl.ErrProtocol, number, c.received)
	}
	if c.outOfOrder == nil {
		c.outOfOrder = map[uint32][]byte{}
	}
	c.outOfOrder[number] = slices.Clone(b)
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
	switch kind {
	case hello:
		if c.ep == 0 && c.err == nil && !c.m.closed {
			// A peer that has gone already may still have messages to deliver.
			if err := c.dial(msg); err != nil {
				c.fail(fmt.Errorf("connect back: %w", err))
			}
		}
	case goodbye:
		return errHungUp
	case ping:
		if !c.m.closed {
			c.control(pong)
		}
	case pong:
	default:
		return c.handleLease(kind, msg)
	}
	return nil
}
