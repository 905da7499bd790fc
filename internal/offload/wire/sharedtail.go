package wire

import (
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// SharedTailSize is the room that a SharedTail takes: two cache lines, because processors fetch them in pairs.
const SharedTailSize = 128

// A SharedTail is a tail that the worker and the origins on its host all advance, each under its lock.
//
// The holder copies a record and only then moves the tail. So a holder that dies leaves no gap, and its lock can simply
// be broken. Origins never wait for the lock: they send their records to the worker instead.
type SharedTail struct {
	// Tail is an address in the client's memory.
	Tail atomic.Uint64
	// lock has the holder's id plus one in its low half, and the flags below.
	lock atomic.Uint64
	// watched, unless zero, is the address at which the worker wants to hear that the tail has moved. watches counts
	// the stores to it, so that an origin tells of each watch once.
	watched, watches atomic.Uint64
}

const (
	holderMask = 1<<32 - 1
	// wanted says that the worker waits for the lock. Origins cannot take it until the worker has had its turn.
	wanted = 1 << 62
	// closed says that the client has given the memory up.
	closed = 1 << 63
)

// SharedTailAt returns the tail at the start of b, which is aligned.
func SharedTailAt(b []byte) *SharedTail { return &raw.Slice[SharedTail](b)[0] }

// lockSpins lasts some microseconds, in which a holder that is running copies a pack.
const lockSpins = 256

// TryLock takes the lock for an origin, unless that would mean waiting.
func (t *SharedTail) TryLock(origin btl.PeerID) bool {
	for range lockSpins {
		switch state := t.lock.Load(); {
		case state > holderMask:
			return false
		case state == 0 && t.lock.CompareAndSwap(0, uint64(origin)+1):
			return true
		}
		raw.Pause()
	}
	return false
}

// HeldBy reports whether an origin still has the lock. It has not if the worker took it for dead.
func (t *SharedTail) HeldBy(origin btl.PeerID) bool {
	return t.lock.Load()&holderMask == uint64(origin)+1
}

// Unlock releases an origin's lock, and reports whether the worker has to be sent a TailMoved. told is the origin's own
// record of the last watch that it has told of. Every origin tells, because one may die before it has.
func (t *SharedTail) Unlock(told *uint64) (tell bool) {
	tell = t.lock.And(^uint64(holderMask))&wanted != 0
	if watched := t.watched.Load(); watched != 0 && t.Tail.Load() >= watched {
		watch := t.watches.Load()
		tell, *told = tell || watch != *told, watch
	}
	return tell
}

// Watch asks origins to tell the worker when the tail has reached an address, or with zero stops them. The worker then
// loads Tail. An origin stores Tail and then loads the address, so one of the two sees the other's store.
func (t *SharedTail) Watch(address uint64) {
	t.watches.Add(1)
	t.watched.Store(address)
}

// Claim takes the lock for the worker. If an origin has it, Claim returns that origin, which will send a TailMoved.
func (t *SharedTail) Claim(worker btl.PeerID) (holder btl.PeerID, taken bool) {
	for {
		switch state := t.lock.Load(); {
		case state&holderMask == 0:
			if t.lock.CompareAndSwap(state, state&closed|uint64(worker)+1) {
				return worker, true
			}
		case t.lock.CompareAndSwap(state, state|wanted):
			return btl.PeerID(state&holderMask - 1), false
		}
	}
}

// Release frees the lock on the worker's behalf: its own, or that of a dead origin.
func (t *SharedTail) Release() { t.lock.And(^uint64(holderMask)) }

// Close sends all later work to the worker, which refuses it.
func (t *SharedTail) Close() { t.lock.Or(closed) }

// Closed reports whether Close has been called.
func (t *SharedTail) Closed() bool { return t.lock.Load()&closed != 0 }
