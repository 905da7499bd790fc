package shm

import (
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// The lines of a ring were last read by the receiver. If the two cores share a cache, ordinary stores take them back
// cheaply, and the receiver finds the data in that cache. If they do not, it is several times faster to send the data
// through memory, with non-temporal stores. The kernel cannot say which holds, because processes move and a virtual
// machine's topology is made up. So each writer now and then times both kinds of store, on two copies in a row.
const (
	// trialEvery is the number of copies from one trial to the next. It is prime, so that trials do not keep falling on
	// the same step of a program's loop.
	trialEvery = 61
	// maxVotes bounds the lead of either kind. One disturbed trial then changes nothing, and a few follow a move.
	maxVotes = 3
	// Up to maxUntimed, a page and a header, stores are ordinary ones, whose lines a writer can prefetch.
	maxUntimed = 4<<10 + 64
)

// A StoreChoice is a writer's choice between ordinary and non-temporal stores.
type StoreChoice struct {
	// copies counts from the last trial.
	copies int
	// streamCost is the time for a byte in the first half of a trial.
	streamCost float64
	// votes is positive if non-temporal stores are in the lead.
	votes int8
}

// vote records the cost of the two kinds of store. Non-temporal stores must win by a
// quarter, because they also make the receiver read from memory.
func (c *StoreChoice) vote(ordinary, nonTemporal float64) {
	if ordinary > nonTemporal+nonTemporal/4 {
		c.votes = min(c.votes+1, maxVotes)
	} else {
		c.votes = max(c.votes-1, -maxVotes)
	}
}

func (c *StoreChoice) nonTemporal() bool { return c.votes > 0 }

// Fill copies src to a ring's dst, which is at least as long.
func (c *StoreChoice) Fill(dst, src []byte) {
	if !raw.CanStream || len(src) <= maxUntimed {
		copy(dst, src)
		return
	}
	c.copies++
	switch {
	case c.copies == trialEvery-1:
		c.streamCost = cost(raw.Stream, dst, src)
	case c.copies == trialEvery:
		c.vote(cost(raw.Copy, dst, src), c.streamCost)
		c.copies = 0
	case c.nonTemporal():
		raw.Stream(dst, src)
	default:
		copy(dst, src)
	}
}

// cost makes a copy, and returns the time that it took for each byte.
func cost(move func(dst, src []byte), dst, src []byte) float64 {
	start := time.Now()
	move(dst, src)
	raw.Fence() // so that the time includes the stores that are still buffered
	return float64(time.Since(start)) / float64(len(src))
}
