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
	highest, combined := survey(entries, stride)
	if len(entries) > 0 && (u.Size > size || highest > uint64(size-u.Size)) {
		return 0, btl.CheckRange(int(highest), u.Size, size)
	}
	// Elements lie at multiples of their size, so at multiples of its lowest set bit.
	if combined&uint64(u.Size&-u.Size-1) != 0 {
		return 0, fmt.Errorf("%w: an offset is not that of an element", btl.ErrBadAtomic)
	}
	return len(entries) / stride, nil
}

// survey returns the highest of the entries' offsets, and their bits together.
func survey(entries []byte, stride int) (highest, combined uint64) {
	le := binary.LittleEndian
	for ; stride == wordEntry && len(entries) >= 4*wordEntry; entries = entries[4*wordEntry:] {
		a, b, c, d := le.Uint64(entries), le.Uint64(entries[wordEntry:]), le.Uint64(entries[2*wordEntry:]), le.Uint64(entries[3*wordEntry:])
		highest, combined = max(highest, max(max(a, b), max(c, d))), combined|a|b|c|d
	}
	for ; len(entries) > 0; entries = entries[stride:] {
		offset := le.Uint64(entries)
		highest, combined = max(highest, offset), combined|offset
	}
	return highest, combined
}

const (
	// wordEntry is the size of an entry for an element of 8 bytes.
	wordEntry = OffsetSize + 8
	// scatterBlock is how many entries have their cache lines fetched together.
	scatterBlock = 16
)

// Scatter applies a batch of entries to mem in order, and returns their number. After an error nothing has changed.
func (u Update) Scatter(mem, entries []byte) (int, error) {
	count, err := u.CheckEntries(entries, len(mem))
	if err != nil || count == 0 {
		return 0, err
	}
	if !u.Aligned(mem) {
		return 0, fmt.Errorf("%w: the region is not aligned", btl.ErrBadAtomic)
	}
	word := u.Size == 8 && Word(mem, 8)
	if word && u.Op == Replace {
		storeWords(raw.Slice[uint64](mem), entries)
		return count, nil
	}
	// Plain stores wait for memory side by side. Atomic updates would wait in turn, so their lines are fetched a block ahead.
	stride := OffsetSize + u.Size
	blockSize := scatterBlock * stride
	raw.PrefetchScattered(mem, entries[:min(len(entries), blockSize)], stride)
	for len(entries) > 0 {
		block := entries[:min(len(entries), blockSize)]
		entries = entries[len(block):]
		raw.PrefetchScattered(mem, entries[:min(len(entries), blockSize)], stride)
		if word && u.Kind.Size() == 8 && u.Kind != Complex64 && u.Op != NoOp {
			u.updateWords(mem, block)
			continue
		}
		for ; len(block) > 0; block = block[stride:] {
			u.Apply(mem[binary.LittleEndian.Uint64(block):][:u.Size], block[OffsetSize:stride], nil)
		}
	}
	return count, nil
}

// updateWords is Apply for entries that are one 64-bit number each.
func (u Update) updateWords(mem, block []byte) {
	add, combine := u.Op == Sum && u.Kind.Integer(), combiners[u.Kind][u.Op]
	for ; len(block) >= wordEntry; block = block[wordEntry:] {
		word, operand := raw.Word64(mem[binary.LittleEndian.Uint64(block):]), binary.LittleEndian.Uint64(block[OffsetSize:])
		if add {
			word.Add(operand)
			continue
		}
		for old := word.Load(); !word.CompareAndSwap(old, combine(old, operand)); {
			old = word.Load()
		}
	}
}

// storeWords relies on an aligned store being indivisible, which spares it the atomic store's fence.
//
//go:norace
func storeWords(words []uint64, block []byte) {
	for ; len(block) >= wordEntry; block = block[wordEntry:] {
		words[binary.LittleEndian.Uint64(block)/8] = binary.LittleEndian.Uint64(block[OffsetSize:])
	}
}

// Gather reads the elements of mem with the given indices into dst. u.Op must be NoOp.
func (u Update) Gather(mem, dst []byte, indices []int) {
	if u.Size == 8 && Word(mem, 8) {
		for i, index := range indices {
			binary.LittleEndian.PutUint64(dst[8*i:], raw.Word64(mem[8*index:]).Load())
		}
		return
	}
	for i, index := range indices {
		u.Apply(mem[index*u.Size:][:u.Size], nil, dst[i*u.Size:][:u.Size])
	}
}
