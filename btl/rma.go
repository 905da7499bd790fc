package btl

import (
	"fmt"
	"os"
)

// A Registrar is a Module that can expose memory to one-sided access.
type Registrar interface {
	// Register exposes memory until the registration is closed.
	Register(mem Memory) (Registration, error)
	// Resolve turns the key of a peer's registration into access to that memory.
	// The result implements whichever of Putter, Getter, Atomicer and Mapper the
	// module can provide for it; with none, the error is ErrUnreachable.
	// Resolve does not keep key.
	Resolve(peer Peer, key []byte) (Remote, error)
}

// Memory is a range to be registered.
type Memory struct {
	// Bytes stays valid as long as the registration.
	Bytes []byte
	// Kind is HostMemory unless set. The CPU must not touch any other, and a transport gets only those in its Caps.Kinds.
	Kind MemoryKind
	// File, if not nil, holds Bytes from its start, so that neighbours can map it.
	// It stays open as long as the registration.
	File *os.File
	// For, if not nil, says that the memory is the buffer of one transfer with that peer. It is a hint: a transport may
	// then prepare the peer for the key, and expect to see the buffer again. Register does not keep it.
	For *Peer
}

// MemoryKind says what device some memory belongs to.
type MemoryKind uint8

// The kinds of memory, numbered as in UCX.
const (
	HostMemory MemoryKind = iota
	CUDAMemory
	CUDAManagedMemory
	ROCmMemory
	ROCmManagedMemory
)

// String names the kind, as "host" or "CUDA".
func (k MemoryKind) String() string {
	if names := [...]string{"host", "CUDA", "CUDA managed", "ROCm", "ROCm managed"}; int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("kind %d", uint8(k))
}

// Check returns ErrMemoryKind, naming k, unless k is HostMemory.
func (k MemoryKind) Check() error {
	if k != HostMemory {
		return fmt.Errorf("%v memory: %w", k, ErrMemoryKind)
	}
	return nil
}

// A Registration is memory that peers can reach.
type Registration interface {
	// Key returns at most MaxTransportKey bytes for Resolve, valid until Close.
	Key() []byte
	// Close revokes the key. It is called once. When it returns, no operation reads or writes the
	// memory any more, however long ago it began. A transport that cannot promise that returns a Revoker.
	// Only a [Mapper]'s mapping is exempt, since nothing can take that back.
	Close()
}

// A Revoker is a Registration whose memory peers access by themselves, so that taking it back can mean waiting for them.
type Revoker interface {
	// Revoke is called in place of Close. It revokes the key, and completes once no operation can read or
	// write the memory any more. If that will never be certain, as when a peer is given up or the module closes
	// in mid-access, it completes with ErrMemoryInUse. Package amrdma then keeps the memory allocated for good.
	Revoke(done Completion)
}

// MaxTransportKey bounds the key of a Registration. Package amrdma adds 16 bytes to a
// transport's key, and emulates all access to memory whose key leaves no room for them.
const MaxTransportKey = 512

// A Remote is access to a region of a peer's memory. Offsets count bytes from
// the region's start; one outside it completes the operation with ErrRange.
// Operations are unordered, except by Putter.Flush.
type Remote interface {
	// Close gives up the access. It is called once, with no operation pending.
	Close()
}

// A Completion learns the result of an operation, exactly once: either within the
// call that starts it or during a later Poll. It may start further operations.
// From then on, even after an error, nothing touches the operation's buffer, unless the error is ErrMemoryInUse.
type Completion interface {
	// Complete is given nil after a success.
	Complete(err error)
}

// A Putter is a Remote that can be written.
type Putter interface {
	// Put copies src to the offset. It completes when src may be reused.
	Put(src []byte, offset int, done Completion)
	// Flush completes when all earlier puts have been stored, or one of them has failed.
	Flush(done Completion)
}

// A Getter is a Remote that can be read.
type Getter interface {
	// Get completes when dst holds the bytes at the offset.
	Get(dst []byte, offset int, done Completion)
}

// An Atomicer is a Remote with atomic operations. Unless it is also a Mapper,
// they need not be atomic against the owner's CPU.
type Atomicer interface {
	// Atomic completes when the operation has been applied and *old holds the
	// value before it, zero-extended.
	Atomic(a Atomic, offset int, old *uint64, done Completion)
}

// A Mapper is a Remote that lies in this process's address space.
type Mapper interface {
	// Mapped returns the region, or nil if this one is not mapped after all.
	// The slice must never fault, even after Close, until [Unmapper.Unmap].
	Mapped() []byte
}

// An Unmapper is a Mapper that can give its range of addresses back.
type Unmapper interface {
	// Unmap frees what Mapped returned. It is called at most once, after Close and when
	// no slice of the region is left, from any goroutine and without the library's lock.
	Unmap()
}

// An Atomic is one read-modify-write of a naturally aligned word.
type Atomic struct {
	// Op is applied to the word and Operand.
	Op AtomicOp
	// Width is 4 or 8 bytes. With 4, the upper halves of the values are ignored.
	Width uint8
	// Operand is also what AtomicSwap and AtomicCompareSwap store.
	Operand uint64
	// Compare is what AtomicCompareSwap expects to find.
	Compare uint64
}

// An AtomicOp is the function that an Atomic applies.
type AtomicOp uint8

// The atomic operations. Min and max are signed; the logical ones store 0 or 1.
const (
	AtomicAdd AtomicOp = iota + 1
	AtomicAnd
	AtomicOr
	AtomicXor
	AtomicLogicalAnd
	AtomicLogicalOr
	AtomicLogicalXor
	AtomicSwap
	AtomicMin
	AtomicMax
	AtomicCompareSwap
)

// Check returns ErrBadAtomic or ErrRange unless a can be applied at the offset in a region of the given size.
func (a Atomic) Check(offset, size int) error {
	if a.Op < AtomicAdd || a.Op > AtomicCompareSwap || (a.Width != 4 && a.Width != 8) {
		return fmt.Errorf("%w: operation %d on %d bytes", ErrBadAtomic, a.Op, a.Width)
	}
	return CheckRange(offset, int(a.Width), size)
}

// CheckRange returns ErrRange unless n bytes at the offset lie within a region of the given size.
func CheckRange(offset, n, size int) error {
	if offset < 0 || n < 0 || n > size-offset {
		return fmt.Errorf("%w: %d bytes at offset %d of %d", ErrRange, n, offset, size)
	}
	return nil
}
