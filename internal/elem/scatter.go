package elem

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/raw"
)

// OffsetSize is the size of the little-endian byte offset that precedes each element in a batch of entries.
const OffsetSize = 8

// CheckEntries returns the number of entries in a batch, or an error unless all lie within size bytes, aligned.
func (u Update) CheckEntries(entries []byte, size int) (int, error) {
	stride := OffsetSize + u.Size
	if len(entries)%stride != 0 {
		return 0, fmt.Errorf("%w: %d bytes are not whole entries of %d", btl.ErrProtocol, len(entries), stride)
	}
	var combined uint64
	for at := 0; at < len(entries); at += stride {
		offset := binary.LittleEndian.Uint64(entries[at:])
		if u.Size > size || offset > uint64(size-u.Size) {
			return 0, btl.CheckRange(int(offset), u.Size, size)
		}
		combined |= offset
	}
	// Elements lie at multiples of their size, so at multiples of its lowest set bit.
	if combined&uint64(u.Size&-u.Size-1) != 0 {
		return 0, fmt.Errorf("%w: an offset is not that of an element", btl.ErrBadAtomic)
	}
	return len(entries) / stride, nil
}

// scatterBlock is how many entries have their cache lines fetched together.
const scatterBlock = 64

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
	for len(entries) > 0 {
		block := entries[:min(len(entries), scatterBlock*stride)]
		entries = entries[len(block):]
		touch(mem, block, stride)
		if u.Op == Replace && u.Size == 8 && Word(mem, 8) {
			storeWords(raw.Slice[uint64](mem), block)
			continue
		}
		for ; len(block) > 0; block = block[stride:] {
			u.Apply(mem[binary.LittleEndian.Uint64(block):][:u.Size], block[OffsetSize:stride], nil)
		}
	}
	return count, nil
}

// touch loads each target. Loads wait for memory side by side, where atomic updates would wait in turn.
//
//go:norace
func touch(mem, block []byte, stride int) {
	var sum byte
	for ; len(block) > 0; block = block[stride:] {
		sum += mem[binary.LittleEndian.Uint64(block)]
	}
	runtime.KeepAlive(sum)
}

// storeWords relies on an aligned store being indivisible, which spares it the atomic store's fence.
//
//go:norace
func storeWords(words []uint64, block []byte) {
	for ; len(block) >= 16; block = block[16:] {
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
