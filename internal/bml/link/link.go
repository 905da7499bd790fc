// Package link puts a queue in front of an endpoint, so that the layers above,
// and their message handlers most of all, never have to handle "no room".
//
// Messages that find no room are copied, so their senders must bound them, by
// credits or by waiting for Idle. Bulk transfers are never copied: they wait.
package link

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A Link sends to one peer. Its methods run under the progress lock.
type Link struct {
	ep     btl.Endpoint
	pieces btl.PieceSender
	set    *Set
	max    int
	err    error

	backlog backlog
	// building is where the tag goes of a message that Begin has put in the backlog.
	building  *byte
	transfers pool.Queue[Transfer]
	listed    bool
}

// MaxMessage returns the size of the largest message.
func (l *Link) MaxMessage() int { return l.max }

// Err returns the cause given to Fail, if any.
func (l *Link) Err() error { return l.err }

// Idle reports whether the transport has taken every message so far.
func (l *Link) Idle() bool { return l.backlog.empty() }

// Direct returns the endpoint if a message may be given to it now, and otherwise nil.
func (l *Link) Direct() btl.Endpoint {
	if l.Idle() && l.err == nil {
		return l.ep
	}
	return nil
}

// Begin returns room for a message of n bytes, which End sends.
func (l *Link) Begin(n int) []byte {
	if l.Idle() && l.err == nil {
		if b := l.ep.Reserve(n); b != nil {
			return b
		}
	}
	return l.beginQueued(n)
}

func (l *Link) beginQueued(n int) (msg []byte) {
	msg, l.building = l.backlog.add(n)
	return msg
}

// End sends the message built since Begin. A failed link drops it.
func (l *Link) End(tag btl.Tag) {
	if l.building == nil {
		l.ep.Commit(tag)
		return
	}
	l.endQueued(tag)
}

func (l *Link) endQueued(tag btl.Tag) {
	*l.building, l.building = byte(tag), nil
	if l.err != nil {
		l.backlog.clear()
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
	for ; !l.backlog.empty(); moved++ {
		tag, msg := l.backlog.front()
		b := l.ep.Reserve(len(msg))
		if b == nil {
			break
		}
		copy(b, msg)
		l.ep.Commit(tag)
		l.backlog.pop(len(msg))
	}
	return moved
}

// Fail drops what is queued, completes the transfers with cause, and does the same to all later ones.
func (l *Link) Fail(cause error) {
	if l.err != nil {
		return
	}
	l.err = cause
	l.backlog.clear()
	for l.transfers.Len() > 0 {
		l.transfers.Pop().complete(cause)
	}
}
