// Package link puts a queue in front of an endpoint, so that the layers above,
// and their message handlers most of all, never have to handle "no room".
//
// Messages that find no room are copied, so their senders must bound them, by
// credits or by waiting for Idle. Bulk transfers are never copied: they wait.
package link

import (
	"encoding/binary"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/slab"
)

// A Link sends to one peer. Its methods run under the progress lock.
type Link struct {
	ep     btl.Endpoint
	pieces btl.PieceSender
	set    *Set
	max    int
	err    error

	// backlog[head:] holds the waiting messages, each behind a backlogHeader.
	backlog []byte
	head    int
	// building is the offset in backlog of the message between Begin and End, or -1.
	building  int
	transfers slab.Queue[Transfer]
	listed    bool
}

// backlogHeader holds a message's length in its low three bytes and its tag in the fourth.
const backlogHeader = 4

// keptBacklog is the largest drained backlog buffer that is kept for reuse.
const keptBacklog = 4 << 20

// MaxMessage returns the size of the largest message.
func (l *Link) MaxMessage() int { return l.max }

// Err returns the cause given to Fail, if any.
func (l *Link) Err() error { return l.err }

// Idle reports whether the transport has taken every message so far.
func (l *Link) Idle() bool { return len(l.backlog) == 0 }

// Begin returns room for a message of n bytes, which End sends.
func (l *Link) Begin(n int) []byte {
	if len(l.backlog) == 0 && l.err == nil {
		if b := l.ep.Reserve(n); b != nil {
			return b
		}
	}
	return l.beginQueued(n)
}

func (l *Link) beginQueued(n int) []byte {
	if l.head > len(l.backlog)/2 {
		l.backlog, l.head = l.backlog[:copy(l.backlog, l.backlog[l.head:])], 0
	}
	l.building = len(l.backlog)
	l.backlog = binary.LittleEndian.AppendUint32(l.backlog, uint32(n))
	l.backlog = append(l.backlog, make([]byte, n)...)
	return l.backlog[l.building+backlogHeader:]
}

// End sends the message built since Begin. A failed link drops it.
func (l *Link) End(tag btl.Tag) {
	if l.building < 0 {
		l.ep.Commit(tag)
		return
	}
	l.endQueued(tag)
}

func (l *Link) endQueued(tag btl.Tag) {
	l.backlog[l.building+backlogHeader-1] = byte(tag)
	l.building = -1
	if l.err != nil {
		l.backlog = l.backlog[:0]
		return
	}
	l.set.list(l)
}

// Send sends a copy of msg.
func (l *Link) Send(tag btl.Tag, msg []byte) {
	copy(l.Begin(len(msg)), msg)
	l.End(tag)
}

// pumpMessages moves waiting messages to the transport and returns their number.
func (l *Link) pumpMessages() int {
	moved := 0
	for l.head < len(l.backlog) {
		header := binary.LittleEndian.Uint32(l.backlog[l.head:])
		n := int(header & 0xffffff)
		b := l.ep.Reserve(n)
		if b == nil {
			return moved
		}
		l.head += backlogHeader + copy(b, l.backlog[l.head+backlogHeader:][:n])
		l.ep.Commit(btl.Tag(header >> 24))
		moved++
	}
	l.backlog, l.head = l.backlog[:0], 0
	if cap(l.backlog) > keptBacklog {
		l.backlog = nil
	}
	return moved
}

// Fail drops what is queued, completes the transfers with cause, and does the same to all later ones.
func (l *Link) Fail(cause error) {
	if l.err != nil {
		return
	}
	l.err = cause
	l.backlog, l.head = nil, 0
	for l.transfers.Len() > 0 {
		l.transfers.Pop().complete(cause)
	}
}
