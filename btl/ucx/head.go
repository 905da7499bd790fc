//go:build ucx && cgo && linux

package ucx

import "math/bits"

const (
	// headSize covers a frame's word and the envelope of a tagged message.
	headSize = 32
	// maxSmall bounds the frames of a batch that has a head. A few words matter little to a larger one.
	maxSmall = 256
)

// A head is the start of a small batch's frames. It holds headers, which change little from one batch of a connection
// to the next, so a batch omits those of its 32-bit words that have not changed. A short message then fits into what
// UCX moves in one step: a cache line of a queue in shared memory, or the part of a request that goes inline to a device.
//
// Each end of a connection keeps the latest head.
type head [headSize]byte

func hasHead(frames int) bool { return headSize <= frames && frames <= maxSmall }

// omit drops from frames the words that are in h already, and stores the others in h. It returns a mask of the words
// dropped, and where the frames now start.
func (h *head) omit(frames []byte) (omitted uint8, start int) {
	if !hasHead(len(frames)) {
		return 0, 0
	}
	next := (*head)(frames)
	start = headSize
	for at := headSize - 4; at >= 0; at -= 4 {
		omitted <<= 1
		word := le.Uint32(next[at:])
		if word == le.Uint32(h[at:]) {
			omitted |= 1
			continue
		}
		start -= 4
		le.PutUint32(h[at:], word)
		le.PutUint32(next[start:], word)
	}
	return omitted, start
}

// restore undoes omit, and returns the frames, which may be in room. It fails if omit cannot have left b.
func (h *head) restore(b []byte, omitted uint8, room *[maxSmall]byte) (frames []byte, ok bool) {
	size := len(b) + 4*bits.OnesCount8(omitted)
	if !hasHead(size) {
		return b, omitted == 0
	}
	for kept := ^omitted; kept != 0; kept &= kept - 1 {
		le.PutUint32(h[4*bits.TrailingZeros8(kept):], le.Uint32(b))
		b = b[4:]
	}
	*(*head)(room[:]) = *h
	copy(room[headSize:], b)
	return room[:size], true
}
