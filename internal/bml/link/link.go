// Package link puts a queue in front of a btl.Endpoint, so that the layers above, and their message handlers most of
// all, never have to handle "no room". An endpoint has one link, which amrdma and the layers above bml share, so all
// their messages to a peer arrive in the order in which they were sent.
//
// Messages that find no room are copied, so their senders must bound them, by credits or by waiting for Idle. Bulk
// transfers are never copied: they wait.
package link

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A Link sends to one peer. Its methods run under the progress lock.
type Link struct {
	ep      btl.Endpoint
	pieces  btl.PieceSender
	striper optional.Striper
	filler  optional.Filler
	set     *Set
	max     int
	err     error
	configuration

	backlog backlog
	// building points at the tag of the message that Begin has put in the backlog, until End fills it in.
	building *byte
	// queued and dequeued count the messages that have entered and left the backlog.
	queued, dequeued uint64

	transfers [classes]pool.Queue[Transfer]
	// turn is the queue that gets the next room.
	turn   queue
	listed bool
}

// MaxMessage returns the size of the largest message.
func (l *Link) MaxMessage() int { return l.max }

// Err returns the cause given to Fail, if any.
func (l *Link) Err() error { return l.err }

// Idle reports whether the transport has taken every message so far.
func (l *Link) Idle() bool { return l.backlog.empty() }

// Queued returns the size of the messages that the transport has yet to take.
func (l *Link) Queued() int { return l.backlog.bytes }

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

// fillFrom is the size below which no Filler could make up for the call.
const fillFrom = 1 << 10

// Fill copies data to dst, which is part of the message being built, in the way that suits the transport.
func (l *Link) Fill(dst, data []byte) {
	if len(data) >= fillFrom && l.filler != nil && l.building == nil {
		l.filler.Fill(dst, data)
		return
	}
	copy(dst, data)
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
	l.queued++
	l.set.list(l)
}

// Send sends a copy of msg.
func (l *Link) Send(tag btl.Tag, msg []byte) {
	copy(l.Begin(len(msg)), msg)
	l.End(tag)
}

// A queue is one of those that a link has.
type queue uint8

const (
	messageQueue queue = iota
	oneSidedQueue
	rendezvousQueue
	queues
)

// pump gives the transport what it has room for, and returns the number of messages and pieces moved.
// The queues take turns. One that finds no room keeps its turn, or smaller items would take all room as it appears.
func (l *Link) pump() int {
	total := 0
	for range queues {
		moved, refused := l.pumpQueue(l.turn)
		if moved == 0 && refused {
			break
		}
		total += moved
		l.turn = (l.turn + 1) % queues
	}
	return total
}

func (l *Link) pumpQueue(which queue) (moved int, refused bool) {
	switch which {
	case oneSidedQueue:
		return l.pumpTransfers(OneSided)
	case rendezvousQueue:
		return l.pumpTransfers(Rendezvous)
	}
	moved = l.pumpMessages()
	return moved, !l.Idle()
}

// waiting reports whether anything is left for pump.
func (l *Link) waiting() bool {
	return !l.Idle() || l.transfers[OneSided].Len() > 0 || l.transfers[Rendezvous].Len() > 0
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
		l.Fill(b, msg)
		l.ep.Commit(tag)
		l.backlog.pop(len(msg))
		l.dequeued++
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
	for class := range l.transfers {
		for q := &l.transfers[class]; q.Len() > 0; {
			q.Pop().complete(cause)
		}
	}
}
