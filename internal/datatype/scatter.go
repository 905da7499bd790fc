package datatype

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// OffsetSize is the size of the little-endian byte offset that precedes each element in a batch of entries.
const OffsetSize = 8

// CheckEntries returns the number of entries in a batch, or an error unless all lie within size bytes, aligned.
func (u Update) CheckEntries(entries []byte, size int) (int, error) {
	stride := OffsetSize + u.Size
	if len(entries)%stride != 0 {
		return 0, fmt.Errorf("%w: %d bytes are not whole entries of %d", btl.ErrProtocol, len(entries), stride)
	}
	if err := u.checkOffsets(entries, stride, size); err != nil {
		return 0, err
	}
	return len(entries) / stride, nil
}

// CheckOffsets is CheckEntries for a whole number of offsets without elements.
func (u Update) CheckOffsets(offsets []byte, size int) error {
	return u.checkOffsets(offsets, OffsetSize, size)
}

// CheckIndices is CheckOffsets for offsets that count elements.
func (u Update) CheckIndices(indices []byte, size int) error {
	if highest, _ := survey(indices, OffsetSize); len(indices) > 0 && highest >= uint64(size/u.Size) {
		return fmt.Errorf("%w: element %d of %d", btl.ErrRange, highest, size/u.Size)
	}
	return nil
}

func (u Update) checkOffsets(entries []byte, stride, size int) error {
	highest, combined := survey(entries, stride)
	if len(entries) > 0 && (u.Size > size || highest > uint64(size-u.Size)) {
		return btl.CheckRange(int(highest), u.Size, size)
	}
	// Elements lie at multiples of their size, so at multiples of its lowest set bit.
	if combined&uint64(u.Size&-u.Size-1) != 0 {
		return fmt.Errorf("%w: an offset is not that of an element", btl.ErrBadAtomic)
	}
	return nil
}

// survey returns the highest of the entries' offsets, and their bits together.
func survey(entries []byte, stride int) (highest, combined uint64) {
	le := binary.LittleEndian
	for ; stride == wordEntry && len(entries) >= 4*wordEntry; entries = entries[4*wordEntry:] {
		a, b, c, d := le.Uint64(entries), le.Uint64(entries[wordEntry:]), le.Uint64(entries[2*wordEntry:]), le.Uint64(entries[3*wordEntry:])
		highest, combined = max(highest, max(max(a, b), max(c, d))), combined|a|b|c|d
	}
	for ; stride == OffsetSize && len(entries) >= 4*OffsetSize; entries = entries[4*OffsetSize:] {
		a, b, c, d := le.Uint64(entries), le.Uint64(entries[OffsetSize:]), le.Uint64(entries[2*OffsetSize:]), le.Uint64(entries[3*OffsetSize:])
		highest, combined = max(highest, max(max(a, b), max(c, d))), combined|a|b|c|d
	}
	for ; len(entries) > 0; entries = entries[stride:] {
		offset := le.Uint64(entries)
		highest, combined = max(highest, offset), combined|offset
	}
	return highest, combined
}

// wordEntry is the size of an entry for an element of 8 bytes.
const wordEntry = OffsetSize + 8

// Scatter applies a batch of entries to mem in order, and returns their number. After an error nothing has changed.
func (u Update) Scatter(mem, entries []byte) (int, error) {
	count, err := u.CheckEntries(entries, len(mem))
	if err != nil || count == 0 {
		return 0, err
	}
	if !u.Aligned(mem) {
		return 0, fmt.Errorf("%w: the region is not aligned", btl.ErrBadAtomic)
	}
	stride := OffsetSize + u.Size
	u.scatter(mem, &batch{count, entries, entries[OffsetSize:], stride, stride, 1})
	return count, nil
}

// ScatterAt combines the elements of src, in order, into those of mem with the given indices. The caller has checked
// the indices, and mem is aligned.
func (u Update) ScatterAt(mem, src []byte, indices []int) {
	u.scatter(mem, &batch{len(indices), raw.Bytes(indices), src, OffsetSize, u.Size, u.Size})
}

// A batch is count updates. The i-th has its operand at operands[i*operandStride]. Its byte offset is scale times the
// 64-bit number at places[i*placeStride].
type batch struct {
	count                      int
	places, operands           []byte
	placeStride, operandStride int
	scale                      int
}

func (b *batch) offset(i int) int {
	return int(binary.LittleEndian.Uint64(b.places[i*b.placeStride:])) * b.scale
}

func (b *batch) operand(i, size int) []byte { return b.operands[i*b.operandStride:][:size] }

// prefetch starts fetching the elements of up to prefetchBlock updates.
func (b *batch) prefetch(mem []byte, first int) {
	if first < b.count {
		raw.PrefetchScattered(mem, b.places[first*b.placeStride:], min(b.count-first, prefetchBlock), b.placeStride, b.scale)
	}
}

const (
	// Plain stores wait for memory side by side. Atomic updates would wait in turn, so their lines are fetched ahead.
	prefetchBlock = 16
	// nativeRun bounds a call of assembly, which the scheduler cannot interrupt.
	nativeRun = 4096
)

// A nativeOp is an update of a 64-bit word for which scatterNative has a loop.
type nativeOp int

const (
	notNative nativeOp = iota
	nativeAdd
	nativeAnd
	nativeOr
	nativeXor
	nativeFloatAdd
)

var nativeOps = [kindCount][opCount]nativeOp{
	Int64:   {Sum: nativeAdd, And: nativeAnd, Or: nativeOr, Xor: nativeXor},
	Uint64:  {Sum: nativeAdd, And: nativeAnd, Or: nativeOr, Xor: nativeXor},
	Float64: {Sum: nativeFloatAdd},
}

func (u Update) scatter(mem []byte, b *batch) {
	word := u.Size == 8 && Word(mem, 8)
	switch op := nativeOps[u.Kind][u.Op]; {
	case word && u.Op == Replace:
		b.storeWords(raw.Slice[uint64](mem))
	case word && op != notNative && hasNativeScatter:
		for i := 0; i < b.count; i += nativeRun {
			scatterNative(op, &mem[0], &b.places[i*b.placeStride], &b.operands[i*b.operandStride], min(b.count-i, nativeRun), b.placeStride, b.operandStride, b.scale)
		}
	default:
		b.prefetch(mem, 0)
		for first := 0; first < b.count; first += prefetchBlock {
			b.prefetch(mem, first+prefetchBlock)
			u.updateBlock(mem, b, first, min(first+prefetchBlock, b.count))
		}
	}
}

func (u Update) updateBlock(mem []byte, b *batch, first, end int) {
	combine := combiners[u.Kind][u.Op]
	switch number := u.Size == u.Kind.Size() && u.Size >= 4 && Word(mem, u.Size); {
	case number && u.Op == Sum && u.Kind.Integer():
		for i := first; i < end; i++ {
			fetchAdd(mem[b.offset(i):], u.Size, Bits(b.operand(i, u.Size)))
		}
	case number && combine != nil:
		for i := first; i < end; i++ {
			modify(mem[b.offset(i):], u.Size, combine, Bits(b.operand(i, u.Size)))
		}
	default:
		for i := first; i < end; i++ {
			u.Apply(mem[b.offset(i):][:u.Size], b.operand(i, u.Size), nil)
		}
	}
}

// storeWords relies on an aligned store being indivisible, which spares it the atomic store's fence.
//
//go:norace
func (b *batch) storeWords(words []uint64) {
	if b.scale == 8 {
		operands := raw.Slice[[8]byte](b.operands)[:b.count]
		for i, index := range raw.Slice[int](b.places)[:b.count] {
			words[index] = binary.LittleEndian.Uint64(operands[i][:])
		}
		return
	}
	for entries := b.places; len(entries) >= wordEntry; entries = entries[wordEntry:] {
		words[binary.LittleEndian.Uint64(entries)/8] = binary.LittleEndian.Uint64(entries[OffsetSize:])
	}
}
