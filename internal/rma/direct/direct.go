// Package direct performs put, get and atomics on memory in this address space, behind the interfaces of package
// btl. The transports use it for memory that they have mapped, and amrdma and the DPU worker for their own. The
// atomic instructions themselves are those of package datatype.
package direct

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Region is a btl.Remote with every optional ability. Its operations complete at once.
type Region []byte

// Mapped returns the memory.
func (r Region) Mapped() []byte { return r }

// Close does nothing.
func (r Region) Close() {}

// Put implements btl.Putter.
func (r Region) Put(src []byte, offset int, done btl.Completion) {
	err := btl.CheckRange(offset, len(src), len(r))
	if err == nil {
		copy(r[offset:], src)
	}
	done.Complete(err)
}

// Flush implements btl.Putter.
func (r Region) Flush(done btl.Completion) {
	raw.Fence()
	done.Complete(nil)
}

// Get implements btl.Getter.
func (r Region) Get(dst []byte, offset int, done btl.Completion) {
	err := btl.CheckRange(offset, len(dst), len(r))
	if err == nil {
		copy(dst, r[offset:])
	}
	done.Complete(err)
}

// Atomic implements btl.Atomicer.
func (r Region) Atomic(a btl.Atomic, offset int, old *uint64, done btl.Completion) {
	var err error
	*old, err = r.Apply(a, offset)
	done.Complete(err)
}

// Apply performs a with the CPU's atomic instructions and returns the previous value.
func (r Region) Apply(a btl.Atomic, offset int) (uint64, error) {
	if err := a.Check(offset, len(r)); err != nil {
		return 0, err
	}
	at := r[offset:]
	if raw.Address(at)%uint64(a.Width) != 0 {
		return 0, fmt.Errorf("%w: offset %d is not aligned to %d bytes", btl.ErrBadAtomic, offset, a.Width)
	}
	return datatype.Atomic(at, a), nil
}
