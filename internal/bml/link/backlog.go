package link

import (
	"encoding/binary"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A backlog is a queue of messages, stored in chunks that are freed as they drain. Its memory therefore follows what
// is queued, where one growing slice would take several times as much.
type backlog struct {
	chunks pool.Queue[*pool.Buffer]
	last   *pool.Buffer
	// head is the offset of the oldest message in the first chunk.
	head int
	// bytes is the size of the messages.
	bytes int
}

const (
	// backlogHeader holds a message's length in its low three bytes and its tag in the fourth.
	backlogHeader = 4
	// Chunks double in size from minChunk to maxChunk, so that a short queue costs little.
	minChunk = 4 << 10
	maxChunk = 256 << 10
)

func (q *backlog) empty() bool { return q.last == nil }

// add returns the places for a message of n bytes and for its tag.
func (q *backlog) add(n int) (msg []byte, tag *byte) {
	size := backlogHeader + n
	q.bytes += n
	if q.last == nil || size > cap(q.last.Bytes)-len(q.last.Bytes) {
		chunk := minChunk
		if q.last != nil {
			chunk = min(2*cap(q.last.Bytes), maxChunk)
		}
		q.last = pool.NewBuffer(max(chunk, size))
		q.last.Bytes = q.last.Bytes[:0]
		q.chunks.Push(q.last)
	}
	start := len(q.last.Bytes)
	q.last.Bytes = q.last.Bytes[:start+size]
	b := q.last.Bytes[start:]
	binary.LittleEndian.PutUint32(b, uint32(n))
	return b[backlogHeader:size:size], &b[backlogHeader-1]
}

func (q *backlog) front() (btl.Tag, []byte) {
	b := (*q.chunks.Front()).Bytes[q.head:]
	header := binary.LittleEndian.Uint32(b)
	return btl.Tag(header >> 24), b[backlogHeader:][:header&0xffffff]
}

// pop drops the oldest message, which has n bytes.
func (q *backlog) pop(n int) {
	q.head += backlogHeader + n
	q.bytes -= n
	if q.head == len((*q.chunks.Front()).Bytes) {
		q.dropChunk()
	}
}

func (q *backlog) dropChunk() {
	q.chunks.Pop().Free()
	q.head = 0
	if q.chunks.Len() == 0 {
		q.last = nil
	}
}

func (q *backlog) clear() {
	q.bytes = 0
	for !q.empty() {
		q.dropChunk()
	}
}
