package datatype

import (
	"encoding/binary"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Gather reads elements of mem into dst. places has a 64-bit number for each, which times scale is its byte offset.
// The caller has checked those, and u.Op is NoOp.
func (u Update) Gather(mem, dst, places []byte, scale int) {
	le, numbers := binary.LittleEndian, raw.Slice[[OffsetSize]byte](places)
	switch {
	case u.Size == 8 && Word(mem, 8):
		results := raw.Slice[[8]byte](dst)[:len(numbers)]
		for i := range numbers {
			le.PutUint64(results[i][:], raw.Word64(mem[int(le.Uint64(numbers[i][:]))*scale:]).Load())
		}
	case u.Size == 4 && Word(mem, 4):
		results := raw.Slice[[4]byte](dst)[:len(numbers)]
		for i := range numbers {
			le.PutUint32(results[i][:], raw.Word32(mem[int(le.Uint64(numbers[i][:]))*scale:]).Load())
		}
	default:
		for i := range numbers {
			u.Apply(mem[int(le.Uint64(numbers[i][:]))*scale:][:u.Size], nil, dst[i*u.Size:][:u.Size])
		}
	}
}
