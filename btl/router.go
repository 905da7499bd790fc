package btl

import (
	"encoding/binary"
	"fmt"
)

// A Tag selects the handler of an active message. A transport carries all 256 values.
type Tag uint8

// A Handler consumes one message, which is lent to it until it returns.
// It may send, but not poll. An error means that the sender broke the protocol.
type Handler func(from PeerID, msg []byte) error

// PieceHeader is the size of what precedes the data in a piece:
// a transfer's id and the data's offset in it, as little-endian 64-bit words.
const PieceHeader = 16

// A Piece describes one part of a bulk transfer.
type Piece struct {
	// From is the sender.
	From PeerID
	// ID names the transfer, and Offset is where in it the data belongs.
	ID, Offset uint64
	// Size is the length of the data, without the header.
	Size int
}

// A Placer receives pieces by saying where their data belongs, which lets a
// transport read it straight into that place.
type Placer interface {
	// Place returns p.Size bytes to fill, or nil to have the data dropped. The
	// answer holds only until Poll returns; a transport still reading asks again.
	Place(p Piece) []byte
	// Placed reports that all of the piece has been stored or dropped.
	// An error means that the sender broke the protocol.
	Placed(p Piece) error
}

// A Router passes arriving messages to the layers above. Its zero value has no handlers.
type Router struct {
	handlers [256]Handler
	placers  [256]Placer
}

// Handle makes h the consumer of messages with the given tag.
func (r *Router) Handle(tag Tag, h Handler) {
	r.handlers[tag], r.placers[tag] = h, nil
}

// HandlePieces makes p the consumer of messages with the given tag, which must be pieces.
func (r *Router) HandlePieces(tag Tag, p Placer) {
	r.placers[tag] = p
	r.handlers[tag] = func(from PeerID, msg []byte) error {
		if len(msg) < PieceHeader {
			return fmt.Errorf("%w: piece of %d bytes", ErrProtocol, len(msg))
		}
		piece := ParsePiece(from, msg, len(msg)-PieceHeader)
		copy(p.Place(piece), msg[PieceHeader:])
		return p.Placed(piece)
	}
}

// Deliver hands a whole message, piece or not, to its consumer.
// After an error the transport gives the sender up, through Config.Fail.
func (r *Router) Deliver(from PeerID, tag Tag, msg []byte) error {
	h := r.handlers[tag]
	if h == nil {
		return fmt.Errorf("%w: unknown message tag %d", ErrProtocol, tag)
	}
	return h(from, msg)
}

// Placer returns the consumer of a tag whose messages are pieces, or nil.
func (r *Router) Placer(tag Tag) Placer { return r.placers[tag] }

// PutPieceHeader writes a piece's header to the first PieceHeader bytes of b.
func PutPieceHeader(b []byte, id, offset uint64) {
	binary.LittleEndian.PutUint64(b, id)
	binary.LittleEndian.PutUint64(b[8:], offset)
}

// ParsePiece reads the PieceHeader bytes that begin a piece which carries size bytes of data.
func ParsePiece(from PeerID, header []byte, size int) Piece {
	return Piece{From: from, ID: binary.LittleEndian.Uint64(header), Offset: binary.LittleEndian.Uint64(header[8:]), Size: size}
}
