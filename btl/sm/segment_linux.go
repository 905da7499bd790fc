package sm

import (
	"fmt"
	"os"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A process's segment starts with a common part, which all its peers map: the seats, the inbox and the outbox. An area
// for each seat follows, which only that seat's peer maps. Pages cost memory only once they are touched.
const (
	// maxPage is the largest page that Linux has on the supported machines. The parts are multiples of it.
	maxPage = 64 << 10
	// The seats count down from the inbox, so that what is in use lies together and needs few page tables.
	seatSize   = 2 * line
	inboxSize  = 8 * line
	outboxAt   = 16 * maxPage
	inboxAt    = outboxAt - inboxSize
	maxSeats   = inboxAt / seatSize
	commonSize = outboxAt + outboxUnits*unit
	areaSize   = maxPage + ringSize
)

// An inbox is where all senders reach a process.
type inbox struct {
	queue queue
	// The padding keeps the queue's traffic from the senders that have a ring, which read asleep after every message.
	_ [4 * line]byte
	// asleep is 0 while the process polls, and otherwise a number that differs from one sleep to the next.
	asleep atomic.Uint32
}

// A seat is what a sender shares with one receiver. It lies in the sender's segment.
type seat struct {
	// admitted is set by the receiver once it has mapped this segment: it is the sender's seat in the receiver's
	// segment, plus 1. Until then, messages go to early and not to the receiver's queue.
	admitted atomic.Uint32
	early    queue
	// consumed counts the queued messages that the receiver is done with.
	consumed atomic.Uint32
	// grant holds the state of the ring, and released is the position up to which the sender may overwrite it.
	grant    atomic.Uint32
	released atomic.Uint64
	// senderAsleep is set by a sender that sleeps until there is room. The receiver clears it and rings the doorbell.
	senderAsleep atomic.Uint32
}

// common is the common part of a segment.
type common []byte

func (c common) inbox() *inbox        { return raw.At[inbox](c[inboxAt:]) }
func (c common) seat(index int) *seat { return raw.At[seat](c[inboxAt-(index+1)*seatSize:]) }

// An area holds a sender's spare block for one receiver, and then its ring.
type area []byte

func (a area) ring() []byte { return a[maxPage:] }

func areaAt(seat int) int64 { return commonSize + int64(seat)*areaSize }

// A view is as much of a sender's segment as concerns one receiver.
type view struct {
	common common
	area   area
	seat   *seat
}

// mapView maps a peer's segment, in which this process has the given seat.
func mapView(f *os.File, seat int) (view, error) {
	if seat >= maxSeats {
		return view{}, fmt.Errorf("%w: shared-memory seat %d", btl.ErrProtocol, seat)
	}
	c, err := shm.Map(f, commonSize)
	if err != nil {
		return view{}, err
	}
	a, err := shm.MapAt(f, areaAt(seat), areaSize)
	if err != nil {
		shm.Unmap(c)
		return view{}, err
	}
	return view{c, a, common(c).seat(seat)}, nil
}

func (v *view) mapped() bool { return v.common != nil }

func (v *view) unmap() {
	if v.mapped() {
		shm.Unmap(v.common)
		shm.Unmap(v.area)
		*v = view{}
	}
}

// block returns the memory from the start of a block, or nil if no block can start at that unit.
func (v *view) block(first uint16) []byte {
	switch {
	case first < outboxUnits:
		return v.common[outboxAt+int(first)*unit:]
	case first == spare:
		return v.area[:maxPage]
	}
	return nil
}
