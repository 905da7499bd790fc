package worker

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// Access is the operations on a client's memory.
type Access interface {
	btl.Putter
	btl.Getter
	btl.Atomicer
}

// Memory is a client's region, mapped or behind a transport.
type Memory struct {
	Access
	// Base is the region's address in the client.
	Base uint64
	Size int
	// Mapped is the region in this address space, or nil. Remote is nil if the region was mapped by its handle.
	Mapped []byte
	Remote *bml.Remote
	// InUse says that a lost peer may still access Mapped.
	InUse bool
	// own says that the client is the process in which the worker runs.
	own bool
}

// Import opens length bytes at base in a client's memory. It maps them by the handle if it can, and otherwise reaches
// them by the key.
func (w *Worker) Import(owner btl.PeerID, base, length uint64, packedKey, handle []byte) (Memory, error) {
	key, err := btl.UnpackKey(packedKey)
	if err != nil {
		return Memory{}, err
	}
	if key.Base != base || uint64(key.Size) != length {
		return Memory{}, fmt.Errorf("%w: the key is for %d bytes at %#x", btl.ErrRange, key.Size, key.Base)
	}
	m := Memory{Base: key.Base, Size: key.Size, own: owner == w.Process.Self}
	if !w.Remote && key.Owner == owner && owner != w.Process.Self && w.Process.Peer(owner).Host == w.Process.Host {
		m.Mapped, _ = shm.Import(handle, m.Size) // without a usable handle, the key serves
	}
	if m.Mapped != nil {
		m.Access = direct.Region(m.Mapped)
		return m, nil
	}
	if m.Remote, err = w.Process.Unpack(owner, packedKey); err != nil {
		return Memory{}, err
	}
	m.Access, m.Mapped = m.Remote, m.Remote.Mapped
	return m, nil
}

// Store puts src at an offset, and completes once it has been stored.
func (w *Worker) Store(m *Memory, src []byte, offset int, done btl.Completion) {
	m.Put(src, offset, progress.CompletionFunc(func(err error) {
		if err != nil {
			done.Complete(err)
			return
		}
		m.Flush(done)
		w.Process.Engine.Push()
	}))
	w.Process.Engine.Push()
}

// Offset turns n bytes at a client address into an offset, if they lie within the region.
func (m *Memory) Offset(address uint64, n int) (int, error) {
	if address < m.Base || address-m.Base > uint64(m.Size) {
		return 0, fmt.Errorf("%w: address %#x is outside the region", btl.ErrRange, address)
	}
	return int(address - m.Base), btl.CheckRange(int(address-m.Base), n, m.Size)
}

// markInUse records that a lost peer may still access Mapped. If that is this process's own memory, its Close says so
// too, because the application may never ask.
func (m *Memory) markInUse(process *bml.Process) {
	m.InUse = true
	if m.own {
		process.ReportInUse()
	}
}

// Close lets go of the memory. No operation may be pending. It returns btl.ErrMemoryInUse if a lost peer may still
// reach the client's memory. Addresses that such a peer knows stay mapped for good.
func (m *Memory) Close() error {
	switch {
	case m.Remote != nil && m.InUse:
		m.Remote.Retire()
		return btl.ErrMemoryInUse
	case m.Remote != nil:
		m.Remote.Close()
	case m.InUse:
		shm.Retire(m.Mapped)
	default:
		shm.Unmap(m.Mapped)
	}
	return nil
}

// Scratch returns Memory that stands for a buffer of the worker's own. It is not to be closed.
func Scratch(b []byte) *Memory { return &Memory{Access: direct.Region(b), Size: len(b), Mapped: b} }
