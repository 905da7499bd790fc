package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

const (
	// A connection's reads start small, and grow when one is filled. What a read takes of a piece has to be copied.
	minRead = 4 << 10
	maxRead = 256 << 10
	// placeFrom is the number of missing bytes from which a piece is read straight into its place.
	placeFrom = 8 << 10
	// maxHead covers any padding, and the headers of the frame behind it.
	maxHead = maxPadding + frameHeader + btl.PieceHeader
)

var errHungUp = errors.New("its TCP connection closed")

// input is the receiving half of a connection. Between two reads, at most one of head, partial and placer is in use.
type input struct {
	// readSize is 0 until the first read.
	readSize int
	// head[:headSize] is the start of a frame, if that is short.
	head     [maxHead]byte
	headSize int
	// partial, if not nil, is a longer start of a frame, in a buffer with room for the rest.
	partial []byte
	// While placer is not nil, the stream continues with piece's data from offset placed.
	placer btl.Placer
	piece  btl.Piece
	placed int

	// waiting says that the peer's stream is on another lane. held, if not nil, is what has been read of this lane's
	// next turn. Nothing more is read until then.
	waiting bool
	held    []byte
}

// receive reads once, delivers what is complete, and reports whether there was anything.
func (c *conn) receive() bool {
	c.readSize = max(c.readSize, minRead)
	buf := c.m.buffers.forRead(c.readSize)
	if c.waiting {
		buf = buf[:minRead] // what is held has to be copied
	}
	var n, filled int
	var err error
	switch {
	case c.placer != nil:
		n, filled, err = c.readPiece(buf)
	case c.partial != nil:
		n, filled, err = c.readRest(buf)
	default:
		n, err = c.fd.Read(buf[c.headSize:], nil)
		if n > 0 {
			filled = copy(buf, c.head[:c.headSize]) + n
		}
	}
	if filled > 0 && err == nil {
		err = c.parse(buf[:filled])
	}
	if filled == len(buf) && c.placer == nil && !c.waiting {
		c.readSize = min(4*c.readSize, maxRead)
	}
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	if err != nil {
		c.fail(err, false)
	}
	return n > 0
}

// readPiece continues a piece. It returns the number of bytes read, and how many of them follow the piece, in buf.
func (c *conn) readPiece(buf []byte) (n, filled int, err error) {
	missing := c.piece.Size - c.placed
	// The read takes only the headers of the next frame along, so that the next piece's data can go straight to its
	// place too.
	rest, next := buf[:min(missing, len(buf))], []byte(nil)
	if place := c.placer.Place(c.piece); place != nil {
		rest, next = place[c.placed:c.piece.Size], buf[:maxHead]
	}
	n, err = c.fd.Read(rest, next)
	c.placed += n
	if n < missing {
		return n, 0, err
	}
	placer := c.placer
	c.placer = nil
	return n, n - missing, placer.Placed(c.piece)
}

// readRest is readPiece for a partial frame.
func (c *conn) readRest(buf []byte) (n, filled int, err error) {
	tag, size := parseHeader(c.partial)
	frame := c.partial[:frameHeader+size]
	rest := frame[len(c.partial):]
	n, err = c.fd.Read(rest, buf)
	if n < len(rest) {
		c.partial = frame[:len(c.partial)+n]
		return n, 0, err
	}
	c.partial = nil
	err = c.m.cfg.Router.Deliver(c.peer, tag, slices.Clip(frame[frameHeader:]))
	c.m.buffers.recycle(frame)
	return n, n - len(rest), err
}

func parseHeader(frame []byte) (tag btl.Tag, size int) {
	word := binary.LittleEndian.Uint32(frame)
	return btl.Tag(word >> 24), int(word & 0xffffff)
}

// parse delivers the whole frames in b, and keeps the rest.
func (c *conn) parse(b []byte) error {
	router := c.m.cfg.Router
	for len(b) >= frameHeader {
		if word := binary.LittleEndian.Uint32(b); word&own != 0 || c.waiting {
			s, argument := signal(word>>24), int(word&(own-1))
			if c.waiting && (word&own == 0 || s.ordered()) {
				c.hold(b)
				b = nil
				break
			}
			size := frameHeader
			if s == signalPadding && argument < alignment {
				size += argument
			} else if err := c.endpoint.obey(c, s, argument); err != nil {
				return err
			}
			if len(b) < size {
				break
			}
			b = b[size:]
			continue
		}
		tag, size := parseHeader(b)
		body, placer := b[frameHeader:], router.Placer(tag)
		if size > maxMessage && (placer == nil || size > btl.PieceHeader+maxPiece) {
			return fmt.Errorf("%w: frame of %d bytes", btl.ErrProtocol, size)
		}
		if size <= len(body) {
			if err := router.Deliver(c.peer, tag, body[:size:size]); err != nil {
				return err
			}
			b = body[size:]
			continue
		}
		switch {
		case placer != nil && len(body) >= btl.PieceHeader && (size-len(body) >= placeFrom || size > maxMessage):
			c.placer, c.piece = placer, btl.ParsePiece(c.peer, body, size-btl.PieceHeader)
			c.placed, b = len(body)-btl.PieceHeader, nil
			copy(placer.Place(c.piece), body[btl.PieceHeader:])
		case len(b) > maxHead:
			c.partial, b = append(slices.Grow(c.m.buffers.take(), frameHeader+size), b...), nil
		}
		break
	}
	c.headSize = copy(c.head[:], b)
	return nil
}
