package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/gorun-hpc/mpi/btl"
)

const (
	// The input buffer starts small, so that a quiet peer costs little, and grows when a read fills it.
	minInput = 4 << 10
	maxInput = 256 << 10
	// placeFrom is the number of missing bytes from which a piece is read straight into its place.
	placeFrom = 8 << 10
)

var errHungUp = errors.New("its TCP connection closed")

// input is the receiving half of a connection.
type input struct {
	// buf[:filled] is the start of a frame.
	buf    []byte
	filled int
	// While placer is not nil, the stream continues with piece's data from offset placed.
	placer btl.Placer
	piece  btl.Piece
	placed int
}

// receive reads once, delivers what is complete, and reports whether there was anything.
func (c *conn) receive() bool {
	var n int
	var err error
	if c.placer != nil {
		n, err = c.readPiece()
	} else {
		if c.buf == nil {
			c.buf = make([]byte, minInput)
		}
		n, err = c.fd.Read(c.buf[c.filled:], nil)
		c.filled += n
	}
	if n > 0 && err == nil {
		err = c.parse(c.m.cfg.Router, c.peer)
	}
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	if err != nil {
		c.fail(err, false)
	}
	return n > 0
}

func (c *conn) readPiece() (int, error) {
	missing := c.piece.Size - c.placed
	// The read takes only the headers of the next frame along, so that the next piece's data can go straight to its
	// place too.
	rest, next := c.buf[:min(missing, len(c.buf))], []byte(nil)
	if place := c.placer.Place(c.piece); place != nil {
		rest, next = place[c.placed:c.piece.Size], c.buf[:maxPadding+frameHeader+btl.PieceHeader]
	}
	n, err := c.fd.Read(rest, next)
	c.placed += n
	if n < missing {
		return n, err
	}
	placer := c.placer
	c.placer, c.filled = nil, n-missing
	return n, placer.Placed(c.piece)
}

// parse delivers the whole frames in the buffer and keeps the rest.
func (in *input) parse(router *btl.Router, from btl.PeerID) error {
	b := in.buf[:in.filled]
	for len(b) >= frameHeader {
		word := binary.LittleEndian.Uint32(b)
		if skip := word ^ padding; skip < alignment {
			if len(b) < frameHeader+int(skip) {
				break
			}
			b = b[frameHeader+skip:]
			continue
		}
		tag, size, body := btl.Tag(word>>24), int(word&0xffffff), b[frameHeader:]
		placer := router.Placer(tag)
		if size > maxMessage && (placer == nil || size > btl.PieceHeader+maxPiece) {
			return fmt.Errorf("%w: frame of %d bytes", btl.ErrProtocol, size)
		}
		if size <= len(body) {
			if err := router.Deliver(from, tag, body[:size:size]); err != nil {
				return err
			}
			b = body[size:]
			continue
		}
		if placer != nil && len(body) >= btl.PieceHeader && (size-len(body) >= placeFrom || size > maxMessage) {
			in.placer, in.piece = placer, btl.ParsePiece(from, body, size-btl.PieceHeader)
			in.placed, b = len(body)-btl.PieceHeader, nil
			copy(placer.Place(in.piece), body[btl.PieceHeader:])
		}
		break
	}
	if in.filled == len(in.buf) && len(in.buf) < maxInput && in.placer == nil {
		in.buf = make([]byte, 4*len(in.buf))
	}
	in.filled = copy(in.buf, b)
	return nil
}
