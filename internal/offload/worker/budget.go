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

// Allows reports whether a holder that has some bytes may take n more, which it may if it then has no more than is left.
// So k holders that want all they can get tend to a (k+1)th each, and there is room for one more.
func (b *Budget) Allows(n, held int) bool { return int64(held+2*n) <= b.limit-b.used.Load() }

// Add takes n bytes, or with a negative n returns some.
func (b *Budget) Add(n int) {
	used := b.used.Add(int64(n))
	for peak := b.peak.Load(); used > peak && !b.peak.CompareAndSwap(peak, used); {
		peak = b.peak.Load()
	}
}

// Fill returns the most that has been taken at once.
func (b *Budget) Fill() trace.Fill { return trace.Fill{Peak: int(b.peak.Load()), Limit: int(b.limit)} }
