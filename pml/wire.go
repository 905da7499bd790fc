package pml

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// docs/wire-formats.md has the layouts.
const (
	envelopeSize = protocols.EnvelopeSize
	// readySize is that of an RTS without its key and its header.
	readySize   = 20
	controlSize = 48
	revokeSize  = 16
	maxReason   = 512
)

// An Envelope is what a message is matched by.
type Envelope struct {
	// Source is the sender's rank in the context.
	Source int32
	Tag    uint64
	// Signature plays no part in matching. It is the elements' datatype.Scalars, or the packed arguments of a
	// collective.
	Signature uint64
}

func putEnvelope(b []byte, context uint64, e Envelope) {
	_ = b[envelopeSize-1]
	binary.LittleEndian.PutUint64(b, context)
	binary.LittleEndian.PutUint64(b[8:], e.Tag)
	binary.LittleEndian.PutUint64(b[16:], e.Signature)
	binary.LittleEndian.PutUint32(b[24:], uint32(e.Source))
}

func parseEnvelope(b []byte) (context uint64, e Envelope) {
	_ = b[envelopeSize-1]
	le := binary.LittleEndian
	return le.Uint64(b), Envelope{Tag: le.Uint64(b[8:]), Signature: le.Uint64(b[16:]), Source: int32(le.Uint32(b[24:]))}
}

// An opcode says what kind of message an RTS announces.
type opcode uint8

const (
	taggedOpcode opcode = iota
	activeOpcode
)

// A ready is a ready-to-send (RTS).
type ready struct {
	// id is the sender's for the transfer.
	id     uint64
	size   int
	opcode opcode
	// detail is the terms of a tagged message, or the id of an active one. header is the envelope, or the user's header.
	detail      uint8
	key, header []byte
}

// putReady writes an RTS up to its header, and returns the room for that.
func putReady(b []byte, id uint64, size int, op opcode, detail uint8, key []byte) (header []byte) {
	le := binary.LittleEndian
	le.PutUint64(b, id)
	le.PutUint64(b[8:], uint64(size))
	le.PutUint32(b[16:], uint32(op)|uint32(detail)<<8|uint32(len(key))<<16)
	return b[readySize+copy(b[readySize:], key):]
}

// parse reports whether b is a valid RTS. The key and the header point into it.
func (m *ready) parse(b []byte) bool {
	if len(b) < readySize {
		return false
	}
	le, rest := binary.LittleEndian, b[readySize:]
	m.id, m.size, m.opcode, m.detail = le.Uint64(b), int(le.Uint64(b[8:])), opcode(b[16]), b[17]
	keySize := int(le.Uint16(b[18:]))
	if m.id == 0 || m.size < 0 || keySize > min(len(rest), btl.MaxTransportKey) {
		return false
	}
	m.key, m.header = rest[:keySize], rest[keySize:]
	if m.opcode == activeOpcode {
		return len(m.header) <= MaxHeader
	}
	how := terms(m.detail)
	return m.opcode == taggedOpcode && len(m.header) == envelopeSize && (how == onMatch || how <= prepaid && m.size <= maxOffer)
}

type controlKind uint8

const (
	// readyToReceive (RTR) asks for the first length bytes, by put if it has a key. The send ends with those.
	readyToReceive controlKind = iota + 1
	// ackToSend (ATS) tells the sender that the receiver has all it wants.
	ackToSend
	// ackToPut (ATP) tells the receiver that length bytes at offset have been stored.
	ackToPut
	// withdraw asks the receiver to forget an announced message; withdrawn says it has.
	withdraw
	withdrawn
	// abort ends a transfer that the other side cannot finish.
	abort
	grantCredit
	signatureOnly
	// watch asks to be told when the context whose id is in the field to is closed. The two after it are the answers.
	watch
	closed
	closedByFinish
	// relaying and cannotRelay answer a relay's revocation of the context in the field to. relaying has the first tag in from.
	relaying
	cannotRelay
	// recallCredit asks for up to length bytes of unspent credit. repayCredit gives up length, and has what was asked in offset.
	recallCredit
	repayCredit
	// readyForPart is an RTR for length bytes at offset, after which the sender waits for more, or for an ATS.
	readyForPart
	// declined turns an active message down.
	declined
)

type control struct {
	kind controlKind
	// to is the recipient's id for the transfer, and from the sender's.
	to, from       uint64
	offset, length int
	// distances are those from the buffer of an RTR to the receiver's devices.
	distances btl.Distances
	key       []byte
}

// control sends a control message and pushes it at once, because the peer is usually waiting for it.
func (l *Layer) control(to btl.PeerID, c control) {
	link := l.connected(to).link
	b := link.Begin(controlSize + len(c.key))
	for i, word := range [...]uint64{uint64(c.kind), c.to, c.from, uint64(c.offset), uint64(c.length), uint64(c.distances)} {
		binary.LittleEndian.PutUint64(b[8*i:], word)
	}
	copy(b[controlSize:], c.key)
	link.End(tags.Control)
	l.process.Engine.Push()
}

func parseControl(b []byte) (control, error) {
	if len(b) < controlSize || len(b) > controlSize+btl.MaxTransportKey {
		return control{}, malformed("control message", b)
	}
	le := binary.LittleEndian
	c := control{
		kind: controlKind(b[0]), to: le.Uint64(b[8:]), from: le.Uint64(b[16:]),
		offset: int(le.Uint64(b[24:])), length: int(le.Uint64(b[32:])), distances: btl.Distances(le.Uint64(b[40:])), key: b[controlSize:],
	}
	if c.offset < 0 || c.length < 0 {
		return control{}, malformed("control message", b)
	}
	return c, nil
}

func malformed(what string, msg []byte) error {
	return fmt.Errorf("%w: bad %s of %d bytes", btl.ErrProtocol, what, len(msg))
}
