package datatype

import (
	"encoding/binary"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Memory that only one thread uses, such as a resident window's part, is updated without atomic instructions.

// ApplyPrivate is Apply for such memory.
func (u Update) ApplyPrivate(mem, src, old []byte) {
	copy(old, mem)
	switch u.Op {
	case NoOp:
	case Replace:
		copy(mem, src)
	default:
		kernelFor(u.Kind, u.Op, len(mem))(mem, mem, src)
	}
}

// ScatterPrivate is Scatter for such memory, which has to be aligned.
func (u Update) ScatterPrivate(mem, entries []byte) (int, error) {
	count, err := u.CheckEntries(entries, len(mem))
	if err != nil || count == 0 {
		return 0, err
	}
	switch number := u.Size == u.Kind.Size(); {
	case u.Size == 8 && (u.Op == Replace || number && nativeOps[u.Kind][u.Op] != notNative):
		scatterWords(nativeOps[u.Kind][u.Op], raw.Slice[uint64](mem), raw.Slice[[2]uint64](entries))
	case u.Size == 4 && number && u.Op == Sum && u.Kind.Integer():
		counts, le := raw.Slice[uint32](mem), binary.LittleEndian
		for ; len(entries) >= OffsetSize+4; entries = entries[OffsetSize+4:] {
			counts[le.Uint64(entries)/4] += le.Uint32(entries[OffsetSize:])
		}
	default:
		for ; len(entries) > 0; entries = entries[OffsetSize+u.Size:] {
			u.ApplyPrivate(mem[binary.LittleEndian.Uint64(entries):][:u.Size], entries[OffsetSize:][:u.Size], nil)
		}
	}
	return count, nil
}

// scatterWords replaces words if op is notNative. Its loops are short, so that the processor overlaps their cache misses.
func scatterWords(op nativeOp, words []uint64, entries [][2]uint64) {
	switch op {
	case notNative:
		for i := range entries {
			words[entries[i][0]/8] = entries[i][1]
		}
	case nativeAdd:
		for i := range entries {
			words[entries[i][0]/8] += entries[i][1]
		}
	case nativeAnd:
		for i := range entries {
			words[entries[i][0]/8] &= entries[i][1]
		}
	case nativeOr:
		for i := range entries {
			words[entries[i][0]/8] |= entries[i][1]
		}
	case nativeXor:
		for i := range entries {
			words[entries[i][0]/8] ^= entries[i][1]
		}
	case nativeFloatAdd:
		floats := raw.Slice[float64](raw.Bytes(words))
		for i := range entries {
			floats[entries[i][0]/8] += raw.Cast[float64](entries[i][1])
		}
	}
}
