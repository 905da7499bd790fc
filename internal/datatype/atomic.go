package datatype

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// An Update is an operation on elements in shared memory, done with the CPU's atomic instructions.
// Elements of 1, 2, 4 or 8 bytes that are aligned to their size change whole; others change
// number by number, or by a plain write under Replace.
type Update struct {
	Op   Op
	Kind Kind
	// Size is that of an element, in bytes.
	Size int
}

// UpdateSize is the size of an encoded Update.
const UpdateSize = 8

// Update returns the update by op of elements of type t.
func (t *Type) Update(op Op) Update { return Update{op, t.Kind, t.Size} }

// maxWhole is the largest element that travels whole.
const maxWhole = 256

// Whole reports whether every message can hold one of u's elements.
func (u Update) Whole() bool { return u.Size <= maxWhole }

// Narrow returns the same update on equal parts of an element, if it is too large for every message to hold one.
func (u Update) Narrow() Update {
	if !u.Whole() {
		u.Size = min(u.Size&-u.Size, maxWhole)
	}
	return u
}

// Put encodes u at the start of b.
func (u Update) Put(b []byte) {
	binary.LittleEndian.PutUint64(b, uint64(u.Op)|uint64(u.Kind)<<8|uint64(u.Size)<<16)
}

// ParseUpdate decodes and checks what Put wrote.
func ParseUpdate(b []byte) (Update, error) {
	u := Update{Op(b[0]), Kind(b[1]), int(binary.LittleEndian.Uint64(b) >> 16)}
	if !u.Op.Defined(u.Kind) || u.Size == 0 || u.Size%u.Kind.Size() != 0 {
		return u, fmt.Errorf("%w: %v on %d bytes of kind %d", btl.ErrBadAtomic, u.Op, u.Size, u.Kind)
	}
	return u, nil
}

// Word reports whether the CPU can update size bytes at the start of b at once.
func Word(b []byte, size int) bool {
	return WordSize(size) && raw.Address(b)&uint64(size-1) == 0
}

// WordSize is Word for memory that is aligned.
func WordSize(size int) bool { return size <= 8 && size&(size-1) == 0 }

// Apply combines src into mem, which has the same length, a whole number of elements.
// If old is not nil it receives the previous contents. Under NoOp, src is ignored.
func (u Update) Apply(mem, src, old []byte) {
	width, op, kind := u.Kind.Size(), u.Op, u.Kind
	switch {
	case op == Replace || op == NoOp:
		if Word(mem, u.Size) {
			width = u.Size
		} else if op == Replace || !Word(mem, width) || kind == Opaque {
			copy(old, mem)
			if op == Replace {
				copy(mem, src)
			}
			return
		}
	case kind.isComplex() && op == Sum:
		kind, width = kind-Complex64+Float32, width/2
	case !Word(mem, width):
		multiplyUnaligned(kind, mem, src, old)
		return
	}
	for at := 0; at < len(mem); at += width {
		var previous uint64
		switch {
		case op == NoOp:
			previous = load(mem[at:], width)
		case op == Replace:
			previous = modify(mem[at:], width, replace, Bits(src[at:at+width]))
		case op == Sum && width >= 4 && kind.Integer():
			previous = fetchAdd(mem[at:], width, Bits(src[at:at+width]))
		default:
			previous = modify(mem[at:], width, combiners[kind][op], Bits(src[at:at+width]))
		}
		if old != nil {
			PutBits(old[at:at+width], previous)
		}
	}
}

// Aligned reports whether Apply can work at the start of b: every number must be aligned as Go aligns it.
func (u Update) Aligned(b []byte) bool { return u.AlignedAt(raw.Address(b)) }

// AlignedAt is Aligned for an address.
func (u Update) AlignedAt(address uint64) bool {
	alignment := u.Kind.Size()
	if u.Kind.isComplex() {
		alignment /= 2
	}
	return address&uint64(alignment-1) == 0
}

// multiplyUnaligned is Prod on complex numbers that no instruction covers.
func multiplyUnaligned(kind Kind, mem, src, old []byte) {
	copy(old, mem)
	if kind == Complex64 {
		multiply(raw.Slice[complex64](mem), src)
	} else {
		multiply(raw.Slice[complex128](mem), src)
	}
}

func multiply[C complex64 | complex128](mem []C, src []byte) {
	var factor C
	for i := range mem {
		src = src[copy(raw.BytesOf(&factor), src):]
		mem[i] *= factor
	}
}

// Atomic applies a transport's atomic operation to the word at the start of mem, and returns its previous value.
// a must have passed its Check, and Word(mem, a.Width) must be true.
func Atomic(mem []byte, a btl.Atomic) uint64 {
	width := int(a.Width)
	operand := a.Operand & mask(width)
	switch a.Op {
	case btl.AtomicAdd:
		return fetchAdd(mem, width, operand)
	case btl.AtomicCompareSwap:
		return CompareSwap(mem, width, a.Compare&mask(width), operand)
	}
	table := &atomicCombiners64
	if width == 4 {
		table = &atomicCombiners32
	}
	return modify(mem, width, table[a.Op], operand)
}

var atomicCombiners32, atomicCombiners64 = atomicCombiners(Int32), atomicCombiners(Int64)

// atomicCombiners returns the functions of the transports' atomics that need a loop of compare-and-swap.
func atomicCombiners(kind Kind) [btl.AtomicCompareSwap]combiner {
	ops := &combiners[kind]
	return [...]combiner{
		btl.AtomicAnd: ops[And], btl.AtomicOr: ops[Or], btl.AtomicXor: ops[Xor],
		btl.AtomicMin: ops[Min], btl.AtomicMax: ops[Max], btl.AtomicSwap: replace,
		btl.AtomicLogicalAnd: func(a, b uint64) uint64 { return truth(a != 0 && b != 0) },
		btl.AtomicLogicalOr:  func(a, b uint64) uint64 { return truth(a != 0 || b != 0) },
		btl.AtomicLogicalXor: func(a, b uint64) uint64 { return truth((a != 0) != (b != 0)) },
	}
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// fetchAdd adds to a word of 4 or 8 bytes with one instruction, and returns its previous value.
func fetchAdd(mem []byte, width int, operand uint64) uint64 {
	if width == 8 {
		return raw.Word64(mem).Add(operand) - operand
	}
	return uint64(raw.Word32(mem).Add(uint32(operand)) - uint32(operand))
}

// modify replaces the word at the start of mem by its combination with operand, and returns its previous value.
func modify(mem []byte, width int, combine combiner, operand uint64) uint64 {
	for old := load(mem, width); ; {
		found := CompareSwap(mem, width, old, combine(old, operand))
		if found == old {
			return old
		}
		old = found
	}
}

func mask(width int) uint64 { return 1<<(8*width) - 1 }

func load(mem []byte, width int) uint64 {
	if width == 8 {
		return raw.Word64(mem).Load()
	}
	word, shift := raw.Enclosing32(mem)
	return uint64(word.Load()>>shift) & mask(width)
}

// CompareSwap stores next in the word at the start of mem if it holds expected, and returns what it held.
// Word(mem, width) must be true.
func CompareSwap(mem []byte, width int, expected, next uint64) uint64 {
	if width == 8 {
		for word := raw.Word64(mem); ; {
			if found := word.Load(); found != expected || word.CompareAndSwap(expected, next) {
				return found
			}
		}
	}
	word, shift := raw.Enclosing32(mem)
	field := uint32(mask(width)) << shift
	for {
		whole := word.Load()
		found := uint64(whole & field >> shift)
		if found != expected || word.CompareAndSwap(whole, whole&^field|uint32(next)<<shift&field) {
			return found
		}
	}
}

// Bits returns up to 8 little-endian bytes as a number.
func Bits(b []byte) uint64 {
	if len(b) == 8 {
		return binary.LittleEndian.Uint64(b)
	}
	if len(b) == 4 {
		return uint64(binary.LittleEndian.Uint32(b))
	}
	var word [8]byte
	copy(word[:], b)
	return binary.LittleEndian.Uint64(word[:])
}

// PutBits is the inverse of Bits.
func PutBits(b []byte, v uint64) {
	if len(b) == 8 {
		binary.LittleEndian.PutUint64(b, v)
		return
	}
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], v)
	copy(b, word[:])
}
