package sm

import (
	"math/bits"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// An outbox holds a process's queued messages, each in a block of whole units, until their receivers are done with them.
const (
	// unit is a line more than 1 KiB, so that data whose size is a power of two has room for its headers.
	unit        = 17 * line
	outboxUnits = 1024
	// maxHeld bounds the units that wait for one receiver. It allows four of the largest messages.
	maxHeld = 128
	// spare stands for the block in a receiver's area. It is used if the outbox is full and that receiver holds nothing,
	// so no receiver, however slow, holds up the messages to another.
	spare = outboxUnits
)

type outbox struct {
	// used has a bit for each unit. A block lies within one word.
	used [outboxUnits / 64]uint64
	// holders lists the endpoints that may have blocks.
	holders []*endpoint
	// sent counts the bytes of all blocks so far.
	sent uint64
}

type block struct{ first, units uint16 }

func (b block) mask() uint64 { return (1<<b.units - 1) << (b.first % 64) }

// find returns the lowest free block, so that few pages are ever touched, or else the spare.
func (o *outbox) find(units uint16) block {
	for i, used := range &o.used {
		starts := ^used
		for run := uint16(1); run < units && starts != 0; run += min(run, units-run) {
			starts &= starts >> min(run, units-run)
		}
		if starts != 0 {
			return block{uint16(64*i + bits.TrailingZeros64(starts)), units}
		}
	}
	return block{spare, units}
}

// flip takes a free block, or frees one that was taken.
func (o *outbox) flip(b block) {
	if b.first != spare {
		o.used[b.first/64] ^= b.mask()
	}
}

// sweep frees the blocks that any receiver is done with.
func (o *outbox) sweep() {
	o.holders = slices.DeleteFunc(o.holders, func(ep *endpoint) bool {
		ep.reclaim(ep.own.seat.consumed.Load())
		ep.holder = ep.held > 0
		return !ep.holder
	})
}

// A poster is the part of an endpoint that sends through the queue.
type poster struct {
	// blocks are those that the receiver may still read, and held counts their units. next is the one last reserved.
	blocks pool.Queue[block]
	held   uint16
	next   block
	// posted counts the messages, and seen is the receiver's count at the last Reserve.
	posted, seen uint32
	// holder says that the endpoint is on the outbox's list.
	holder bool
}

func (ep *endpoint) reclaim(consumed uint32) {
	for uint32(ep.blocks.Len()) > ep.posted-consumed {
		b := ep.blocks.Pop()
		ep.m.outbox.flip(b)
		ep.held -= b.units
	}
}

// reserveBlock returns room for a message, or nil. It refuses only while this receiver has blocks to return.
func (ep *endpoint) reserveBlock(n int) []byte {
	consumed := ep.own.seat.consumed.Load()
	if ep.starved && consumed == ep.seen {
		return nil
	}
	ep.seen = consumed
	ep.reclaim(consumed)
	o, units := &ep.m.outbox, uint16((headerSize+n+unit-1)/unit)
	if ep.held+units > maxHeld {
		return nil
	}
	if ep.next = o.find(units); ep.next.first == spare {
		o.sweep()
		if ep.next = o.find(units); ep.next.first == spare && ep.held > 0 {
			return nil
		}
	}
	ep.reserved = n
	return ep.own.block(ep.next.first)[headerSize:][:n:n]
}

// post is Commit for a block.
func (ep *endpoint) post(tag btl.Tag) {
	if ep.peer.gone {
		return
	}
	o, b, seat := &ep.m.outbox, ep.next, ep.own.seat
	o.flip(b)
	o.sent += slotSize(ep.reserved)
	ep.blocks.Push(b)
	ep.held += b.units
	ep.posted++
	if !ep.holder {
		ep.holder, o.holders = true, append(o.holders, ep)
	}

	h := raw.At[blockHeader](ep.own.block(b.first))
	*h = blockHeader{length: uint16(ep.reserved), tag: tag}
	admitted := seat.admitted.Load()
	if admitted == 0 || !ep.peer.view.mapped() {
		if seat.early.push(refer(1, b.first), h) {
			ep.peer.bell.ring()
		}
		return
	}
	inbox := ep.peer.view.common.inbox()
	ep.receiverAsleep = &inbox.asleep
	if seat.grant.Load() == offered && seat.grant.CompareAndSwap(offered, taken) {
		h.entersRing = 1
		ep.enterRing()
	}
	inbox.queue.push(refer(admitted, b.first), h)
	ep.wakeReceiver()
}
