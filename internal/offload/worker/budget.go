package worker

import (
	"sync/atomic"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Budget caps the bytes that a worker holds for clients that cannot take them yet. A worker's shards share one, and
// it needs no lock.
type Budget struct {
	limit      int64
	used, peak atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: int64(limit)} }

// Take takes n bytes for a holder that has some already, if it then has no more than is left. So k holders that want
// all they can get tend to a (k+1)th each, and there is room for one more.
func (b *Budget) Take(n, held int) bool {
	for {
		used := b.used.Load()
		if int64(held+n) > b.limit-used-int64(n) {
			return false
		}
		if b.used.CompareAndSwap(used, used+int64(n)) {
			b.reached(used + int64(n))
			return true
		}
	}
}

// Overdraw takes n bytes without which a holder could make no progress, whatever is left.
func (b *Budget) Overdraw(n int) { b.reached(b.used.Add(int64(n))) }

// Return gives n bytes back.
func (b *Budget) Return(n int) { b.used.Add(-int64(n)) }

func (b *Budget) reached(used int64) {
	for peak := b.peak.Load(); used > peak && !b.peak.CompareAndSwap(peak, used); {
		peak = b.peak.Load()
	}
}

// Fill returns the most that has been taken at once.
func (b *Budget) Fill() trace.Fill { return trace.Fill{Peak: int(b.peak.Load()), Limit: int(b.limit)} }
