package sm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A table is shared memory by which a module and its neighbours agree on single copies, without a system call. Its first
// line counts the hazard slots taken, and each of the next lines is a slot. The rest has a word for each registration,
// which holds its stamp until it is revoked.
type table []byte

// Neighbours beyond maxHazardSlots, and registrations beyond maxStamps, use messages.
const (
	maxHazardSlots = 2047
	maxStamps      = 1 << 16
	stampsAt       = (1 + maxHazardSlots) * line
	tableSize      = stampsAt + 8*maxStamps
)

func (t table) stamp(index int) *atomic.Uint64 { return raw.Word64(t[stampsAt+8*index:]) }

// A hazardSlot is where a neighbour says which registration it is copying to or from, as with hazard pointers.
// It holds the registration's stamp, or zero, and then the neighbour's process id.
type hazardSlot []byte

func (s hazardSlot) stamp() *atomic.Uint64   { return raw.Word64(s) }
func (s hazardSlot) process() *atomic.Uint64 { return raw.Word64(s[8:]) }

// takeSlot takes a slot in a neighbour's table.
func (t table) takeSlot() (hazardSlot, error) {
	index := raw.Word64(t).Add(1)
	if index > maxHazardSlots {
		return nil, fmt.Errorf("%d neighbours use it already", maxHazardSlots)
	}
	slot := hazardSlot(t[index*line:])
	slot.process().Store(uint64(os.Getpid()))
	return slot, nil
}

// holds reports whether a living neighbour is copying under a stamp.
func (t table) holds(stamp uint64) bool {
	for i := range min(raw.Word64(t).Load(), maxHazardSlots) {
		slot := hazardSlot(t[(1+i)*line:])
		if slot.stamp().Load() == stamp && !errors.Is(unix.Kill(int(slot.process().Load()), 0), unix.ESRCH) {
			return true
		}
	}
	return false
}
