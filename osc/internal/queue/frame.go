package queue

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
)

// A queue's window holds frames. Each starts with a little-endian 32-bit word, which has the kind in its low byte and
// the body's length in the others. The word and the body are each padded to the queue's alignment.
type frameKind uint8

const (
	// wholeFrame's body is a record.
	wholeFrame frameKind = iota + 1
	// partFrame's body is a partHeader and the next part of a large record.
	partFrame
	// abandonFrame's body is a partHeader. The rest of that record will not come.
	abandonFrame
	// senderFrame's body is a sender, which holds for the frames up to the next one. Every pack starts with one.
	senderFrame
)

// A sender says where records come from: a rank of the queue, and the entry that client.Throttle describes.
type sender struct {
	source int32
	entry  btl.PeerID
}

const senderSize = 8

func (s sender) put(body []byte) {
	binary.LittleEndian.PutUint32(body, uint32(s.source))
	binary.LittleEndian.PutUint32(body[4:], uint32(s.entry))
}

func parseSender(body []byte) sender {
	return sender{int32(binary.LittleEndian.Uint32(body)), btl.PeerID(binary.LittleEndian.Uint32(body[4:]))}
}

// partHeader is the size of a part's header. That holds the record's id, which is its origin and a number that the
// origin gave it, and then the record's size.
const partHeader = 16

// A framing is the alignment of a queue's frames and of their bodies: 4 or 8.
type framing int

func framingFor(elemSize int) framing {
	if elemSize%8 == 0 {
		return 8
	}
	return 4
}

// size returns the size of a frame whose body has n bytes.
func (f framing) size(n int) int { return (n + 2*int(f) - 1) & -int(f) }

// maxBody returns the longest body in a frame of at most size bytes.
func (f framing) maxBody(size int) int { return size&-int(f) - int(f) }

// begin starts a frame, and returns where its body of n bytes goes.
func (f framing) begin(frame []byte, kind frameKind, n int) []byte {
	binary.LittleEndian.PutUint32(frame, uint32(kind)|uint32(n)<<8)
	return frame[f:]
}

// parse reads the frame at the start of b. It returns the kind 0 if b does not hold a complete frame.
func (f framing) parse(b []byte) (kind frameKind, body []byte) {
	if len(b) < int(f) {
		return 0, nil
	}
	word := binary.LittleEndian.Uint32(b)
	n := int(word >> 8)
	if f.size(n) > len(b) {
		return 0, nil
	}
	return frameKind(word), b[f:][:n:n]
}

var errBadFrame = fmt.Errorf("%w: damaged record in a queue", btl.ErrProtocol)

// partialRecords holds the large records that have begun to arrive, by id.
type partialRecords map[uint64][]byte

// add takes a partFrame or an abandonFrame, and returns the record that it completes, if any.
func (a partialRecords) add(kind frameKind, body []byte) ([]byte, error) {
	if kind != partFrame && kind != abandonFrame || len(body) < partHeader {
		return nil, errBadFrame
	}
	id, size := binary.LittleEndian.Uint64(body), int(binary.LittleEndian.Uint64(body[8:]))
	record, begun := a[id]
	delete(a, id)
	switch part := body[partHeader:]; {
	case kind == abandonFrame:
		return nil, nil
	case size < len(record)+len(part):
		return nil, errBadFrame
	case begun:
		record = append(record, part...)
	default:
		record = append(make([]byte, 0, size), part...)
	}
	if len(record) == size {
		return record, nil
	}
	a[id] = record
	return nil, nil
}
