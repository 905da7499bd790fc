//go:build ucx && cgo && linux

package ucx

import (
	"math/bits"
	"weak"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// heapObject returns a weak pointer into the object on Go's heap that b is part of, or the zero value if there is none.
func heapObject(b []byte) weak.Pointer[byte] {
	// The runtime keeps each different weak pointer, in a list, for as long as its object lives. So this takes the byte
	// with the roundest address, which slices at many offsets have in common.
	before := raw.Address(b) - 1
	last := before + uint64(len(b))
	roundest := last &^ (1<<(bits.Len64(before^last)-1) - 1)
	p := &b[roundest-raw.Address(b)]
	if !raw.OnHeap(p) {
		return weak.Pointer[byte]{}
	}
	return weak.Make(p)
}
