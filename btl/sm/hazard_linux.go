package sm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A hazardTable is shared memory in which neighbours say which of this module's registrations they are copying
// to or from, as with hazard pointers. Its first line counts the slots taken, and each further line is a slot.
type hazardTable struct {
	// segment is nil until something is registered.
	segment *shm.Segment
	handle  [shm.HandleSize]byte
}

// Neighbours beyond maxHazardSlots use the rings.
const (
	maxHazardSlots = 2047
	hazardsSize    = (1 + maxHazardSlots) * line
)

// A hazardSlot holds the stamp of a registration, or zero, and then the id of the process that has taken the slot.
type hazardSlot struct {
	table []byte
	index int
}

func (s hazardSlot) stamp() *atomic.Uint64   { return raw.Word64(s.table[s.index*line:]) }
func (s hazardSlot) process() *atomic.Uint64 { return raw.Word64(s.table[s.index*line+8:]) }

func (t *hazardTable) open() (err error) {
	if t.segment != nil {
		return nil
	}
	t.segment, err = shm.Create("hazards", hazardsSize)
	if err == nil {
		copy(t.handle[:], shm.AppendHandle(nil, t.segment.File))
	}
	return err
}

// holds reports whether a living neighbour is copying under a stamp.
func (t *hazardTable) holds(stamp uint64) bool {
	if t.segment == nil {
		return false
	}
	for i := range int(min(raw.Word64(t.segment.Bytes).Load(), maxHazardSlots)) {
		slot := hazardSlot{t.segment.Bytes, 1 + i}
		if slot.stamp().Load() == stamp && !errors.Is(unix.Kill(int(slot.process().Load()), 0), unix.ESRCH) {
			return true
		}
	}
	return false
}

func (t *hazardTable) close() {
	if t.segment != nil {
		t.segment.CloseFile()
		shm.Unmap(t.segment.Bytes)
		t.segment = nil
	}
}

// slotAt returns this module's slot in a neighbour's table, and takes one on first use.
func (mem *memory) slotAt(peer btl.PeerID, handle []byte) (hazardSlot, error) {
	if slot, ok := mem.slots[peer]; ok {
		return slot, nil
	}
	table, err := shm.Import(handle, hazardsSize)
	if err != nil {
		return hazardSlot{}, err
	}
	index := raw.Word64(table).Add(1)
	if index > maxHazardSlots {
		shm.Unmap(table)
		return hazardSlot{}, fmt.Errorf("%d neighbours use it already", maxHazardSlots)
	}
	slot := hazardSlot{table, int(index)}
	slot.process().Store(uint64(os.Getpid()))
	mem.slots[peer] = slot
	return slot, nil
}
