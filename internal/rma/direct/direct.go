// Package direct performs one-sided operations on memory in this address space.
package direct

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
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
	if a.Width == 4 {
		return uint64(apply[uint32, int32](raw.Word32(at), a)), nil
	}
	return apply[uint64, int64](raw.Word64(at), a), nil
}

type word[U any] interface {
	Load() U
	Add(delta U) U
	CompareAndSwap(old, next U) bool
}

func apply[U uint32 | uint64, S int32 | int64](w word[U], a btl.Atomic) U {
	operand := U(a.Operand)
	if a.Op == btl.AtomicAdd {
		return w.Add(operand) - operand
	}
	for {
		old := w.Load()
		if w.CompareAndSwap(old, combine[U, S](a.Op, old, operand, U(a.Compare))) {
			return old
		}
	}
}

func combine[U uint32 | uint64, S int32 | int64](op btl.AtomicOp, old, operand, compare U) U {
	var truth bool
	switch op {
	case btl.AtomicAnd:
		return old & operand
	case btl.AtomicOr:
		return old | operand
	case btl.AtomicXor:
		return old ^ operand
	case btl.AtomicMin:
		return U(min(S(old), S(operand)))
	case btl.AtomicMax:
		return U(max(S(old), S(operand)))
	case btl.AtomicSwap:
		return operand
	case btl.AtomicCompareSwap:
		if old == compare {
			return operand
		}
		return old
	case btl.AtomicLogicalAnd:
		truth = old != 0 && operand != 0
	case btl.AtomicLogicalOr:
		truth = old != 0 || operand != 0
	case btl.AtomicLogicalXor:
		truth = (old != 0) != (operand != 0)
	}
	if truth {
		return 1
	}
	return 0
}
