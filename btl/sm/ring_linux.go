package sm

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A ring carries the messages of one sender to one receiver. Each message starts a cache line
// with a header word, stored last, so the receiver polls the very line that
// brings a small message: stamp<<32 | tag<<24 | length. The stamp derives from the
// position, so what earlier laps left behind does not pass for a header.
const (
	line       = 64
	headerSize = 8
	// A ring wraps after shortLap, and so never touches its other pages, until it is lengthened for bulk data. Bulk data
	// needs the longer lap because it is slow to overwrite lines that are still in the receiver's cache.
	shortLap   = 256 << 10
	ringSize   = 2 << 20
	maxMessage = 32<<10 + line - headerSize
	// wrapLength marks a header after which the next message is at the ring's start.
	wrapLength = 1<<24 - 1
	// leaveMark is a wrap after which the next message is in the queue.
	leaveMark = 1<<24 | wrapLength
	// releaseEvery is how much the receiver consumes before it tells the sender.
	releaseEvery = shortLap / 16
	// pollBudget bounds the bytes taken from one ring in one poll.
	pollBudget = shortLap / 2
	// readAhead is how much of a message the receiver asks for as soon as it has seen the header.
	readAhead = 1<<10 + line
	// maxPrefetch is about as much as a core can fetch without stalling.
	maxPrefetch = 4<<10 + line
)

// errLeft is how a reader learns that the writer has left the ring.
var errLeft = errors.New("left the ring")

func errLength(n int) error {
	return fmt.Errorf("%w: shared-memory message of %d bytes", btl.ErrProtocol, n)
}

type ring struct {
	data *[ringSize]byte
	// words is data again, for the headers.
	words *[ringSize / headerSize]atomic.Uint64
	seat  *seat
	// position counts the bytes that this side has passed. It runs on from one grant of the ring to the next.
	position uint64
}

func newRing(data []byte, s *seat) ring {
	return ring{data: (*[ringSize]byte)(data), words: (*[ringSize / headerSize]atomic.Uint64)(raw.Slice[atomic.Uint64](data)), seat: s}
}

func stamp(position uint64) uint32 { return uint32(position/line) | 1<<31 }

func slotSize(n int) uint64 { return uint64(headerSize+n+line-1) &^ (line - 1) }

func (r *ring) header(position uint64) *atomic.Uint64 {
	return &r.words[position%ringSize/line*(line/headerSize)]
}

// claim clears a sleeper's flag and reports whether it was set.
func claim(asleep *atomic.Uint32) bool { return asleep.Load() != 0 && asleep.CompareAndSwap(1, 0) }

// A writer is the sending end of a ring.
type writer struct {
	ring
	// lap is the part of the ring in use.
	lap uint64
	// limit is the position up to which the ring was last seen to be free.
	limit uint64
	// end is the position up to which messages fit without a wrap or a new look at released.
	end      uint64
	reserved int
}

// begin prepares a ring that is new, or that the receiver has read to its end.
func (w *writer) begin() {
	w.lap, w.limit = shortLap, w.position+ringSize
	w.guard(0)
}

// leave marks the ring's end, in the line that reserve has kept free.
func (w *writer) leave() { w.publish(leaveMark, ringSize-w.position%ringSize) }

// tryReserve returns room for a message if the ring is known to have it, without a wrap.
func (w *writer) tryReserve(n int) []byte {
	if w.position+slotSize(n) > w.end {
		return nil
	}
	w.reserved = n
	return w.data[w.position%ringSize+headerSize:][:n:n]
}

// wraps reports whether a message has to go at the ring's start.
func (w *writer) wraps(n int) bool { return w.position%ringSize+slotSize(n) > w.lap }

// reserve returns room for a message, or nil.
func (w *writer) reserve(n int) []byte {
	offset, size := w.position%ringSize, slotSize(n)
	var skip uint64
	if w.wraps(n) {
		skip = ringSize - offset
	}
	// One more line must be free, because publish may clear the next header.
	if end := w.position + skip + size + line; end > w.limit {
		w.limit = w.seat.released.Load() + ringSize
		if end > w.limit {
			return nil
		}
	}
	if skip != 0 {
		w.guard(skip)
		w.publish(wrapLength, skip)
	}
	w.end = min(w.limit-line, w.position-w.position%ringSize+w.lap)
	return w.tryReserve(n)
}

// guard clears the header after a slot if old payload happens to look like it. Looking
// is cheaper than always clearing, which would take that line from the receiver's cache.
func (w *writer) guard(size uint64) {
	if h := w.header(w.position + size); uint32(h.Load()>>32) == stamp(w.position+size) {
		h.Store(0)
	}
}

// publish shows the receiver a slot that has been guarded.
func (w *writer) publish(tagAndLength uint32, size uint64) {
	raw.StoreRelease64(w.header(w.position), uint64(stamp(w.position))<<32|uint64(tagAndLength))
	w.position += size
}

// prefetch claims the lines for another message like the last, but not those that the receiver is polling.
func (w *writer) prefetch() {
	from := w.position + 3*line
	if to := min(from+slotSize(w.reserved), w.limit); from < to {
		ahead := w.data[from%ringSize:]
		raw.PrefetchForWrite(ahead[:min(to-from, uint64(len(ahead)))])
	}
}

// hasMoreRoom reports whether the receiver has released anything since reserve last looked.
func (w *writer) hasMoreRoom() bool { return w.seat.released.Load()+ringSize != w.limit }

// A reader is the receiving end of a ring.
type reader struct {
	ring
	told uint64
}

func (r *reader) ready() bool { return uint32(r.header(r.position).Load()>>32) == stamp(r.position) }

// next returns the message for which ready was true, or nil for a wrap, and its size in the ring.
func (r *reader) next() (tag btl.Tag, msg []byte, size uint64, err error) {
	word, offset := uint32(r.header(r.position).Load()), r.position%ringSize
	n := int(word & wrapLength)
	if n > maxMessage || offset+slotSize(n) > ringSize {
		switch word {
		case wrapLength:
			return 0, nil, ringSize - offset, nil
		case leaveMark:
			return 0, nil, 0, errLeft
		}
		return 0, nil, 0, errLength(n)
	}
	return btl.Tag(word >> 24), r.data[offset+headerSize:][:n:n], slotSize(n), nil
}

// consume passes a message and reports whether the sender has to be woken.
func (r *reader) consume(size uint64) (wake bool) {
	r.position += size
	if r.position-r.told < releaseEvery {
		return false
	}
	r.told = r.position
	r.seat.released.Store(r.position)
	return claim(&r.seat.senderAsleep)
}

// skipLap passes the mark that the writer has left.
func (r *reader) skipLap() {
	r.position += ringSize - r.position%ringSize
	r.told = r.position
	r.seat.released.Store(r.position)
}
