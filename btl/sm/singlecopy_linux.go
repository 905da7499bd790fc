package sm

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

var errNoSingleCopy = fmt.Errorf("%w: single-copy access is not allowed", btl.ErrUnreachable)

// A crossRegion is memory of a neighbour that cannot be mapped. It has no atomics.
type crossRegion struct {
	m     *module
	owner *owner
	base  uint64
	size  int
	// current, in the owner's table, holds stamp until the key is revoked.
	current *atomic.Uint64
	stamp   uint64
}

func (r *crossRegion) Close() { r.m.memory.remotes.Put(r) }

// copy announces itself and then reads the stamp, while the owner clears the stamp and then
// looks for announcements. So either the copy sees the revocation, or the owner waits for the copy.
func (r *crossRegion) copy(local []byte, offset int, write bool) error {
	// Without this first look, a caller that keeps trying a revoked key would keep the owner waiting.
	if r.current.Load() != r.stamp {
		return btl.ErrKeyRevoked
	}
	hazard := r.owner.slot.stamp()
	hazard.Store(r.stamp)
	defer hazard.Store(0)
	raw.Fence()
	if r.current.Load() != r.stamp {
		return btl.ErrKeyRevoked
	}
	r.m.memory.copied += len(local)
	err := r.owner.copy(local, r.base+uint64(offset), write)
	if errors.Is(err, errNoSingleCopy) {
		r.owner.denied = err
	}
	return err
}

func (r *crossRegion) Put(src []byte, offset int, done btl.Completion) {
	err := btl.CheckRange(offset, len(src), r.size)
	if err == nil {
		err = r.copy(src, offset, true)
	}
	done.Complete(err)
}

func (r *crossRegion) Flush(done btl.Completion) { done.Complete(nil) }

// Read implements optional.MemorySharer.
func (m *module) Read(peer btl.Peer, key, dst []byte, offset int) error {
	if len(key) != keyFixed || m.Prefetch(peer, key) != nil {
		return errNoSingleCopy
	}
	remote, err := m.Resolve(peer, key)
	if err != nil {
		return err
	}
	r := remote.(*crossRegion)
	defer r.Close()
	if err := btl.CheckRange(offset, len(dst), r.size); err != nil {
		return err
	}
	return r.copy(dst, offset, false)
}

// copyBudget bounds the bytes that are read in one turn, so that a long get does not hold up all other traffic.
const copyBudget = 1 << 20

// A longGet is the rest of a get, which waits for its next turn.
type longGet struct {
	region *crossRegion
	dst    []byte
	offset int
	done   btl.Completion
}

func (r *crossRegion) Get(dst []byte, offset int, done btl.Completion) {
	err := btl.CheckRange(offset, len(dst), r.size)
	n := min(len(dst), copyBudget)
	if err == nil {
		err = r.copy(dst[:n], offset, false)
	}
	if err != nil || n == len(dst) {
		done.Complete(err)
		return
	}
	r.m.memory.longGets.Push(longGet{r, dst[n:], offset + n, done})
	r.m.pollAgain()
}

// continueGet gives the oldest long get a turn, and returns the number of turns given.
func (m *module) continueGet() int {
	gets := &m.memory.longGets
	if gets.Len() == 0 {
		return 0
	}
	g := gets.Pop()
	g.region.Get(g.dst, g.offset, g.done)
	if gets.Len() > 0 {
		m.hasEvents.Store(true)
	}
	return 1
}
