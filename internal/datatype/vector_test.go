package datatype

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

var kernelSeed = flag.Uint64("kernel-seed", 1, "seed of the vector kernels' property test")

// awkward returns n bytes of scalars of the given width. Most have their top bits and
// their lowest set so as to be zeros, extremes, infinities, subnormals and both kinds of NaN.
func awkward(r *rand.Rand, n, width int) []byte {
	tops := []uint64{0, 0x7f80, 0x7fa0, 0x7fc0, 0x7ff0, 0x7ff4, 0x7ff8, 0x7fff, 0x3ff0, 0x7c00, 0x7e00}
	var b []byte
	for len(b) < n {
		v := r.Uint64()
		if r.IntN(4) > 0 {
			v = v&(1<<63) | tops[r.IntN(len(tops))]<<48 | r.Uint64N(3)<<(64-8*width)
		}
		b = append(b, binary.LittleEndian.AppendUint64(nil, v)[8-width:]...)
	}
	return b[:n]
}

func TestVectorKernelsGiveThePortableBits(t *testing.T) {
	if !hasVectors {
		t.Skip("needs AVX2 or arm64, and a build without -race")
	}
	const margin = 64
	r := rand.New(rand.NewPCG(*kernelSeed, 0))
	for kind := range kindCount {
		for op, kernel := range kernels[kind] {
			for trial := 0; kernel != nil && trial < 200; trial++ {
				width, start := min(kind.Size(), 8), r.IntN(margin)
				n := r.IntN(600/kind.Size()) * kind.Size()
				// The buffers start at any address, and the bytes around them must stay.
				var all, operands [3][]byte
				for i := range all {
					all[i] = slices.Concat(awkward(r, start, 1), awkward(r, n, width), awkward(r, margin, 1))
					operands[i] = all[i][start:][:n]
				}
				dst := trial % len(all)
				want := bytes.Clone(all[dst])
				portable[kind][op](want[start:][:n], operands[1], operands[2])
				kernel(operands[dst], operands[1], operands[2])
				require.Equal(t, want, all[dst], "%v of kind %d, trial %d, -kernel-seed %d", Op(op), kind, trial, *kernelSeed)
			}
		}
	}
}

func TestKernelsOnNaNsAndZeros(t *testing.T) {
	const quiet, signalling, quieted, minusZero = 0x7ff8000000000001, 0xfff0000000000002, 0xfff8000000000002, 1 << 63
	one := math.Float64bits(1)
	for op, zero := range map[Op]uint64{Sum: 0, Prod: minusZero, Min: minusZero, Max: 0} {
		// Three times over, these fill two blocks and leave a rest.
		left := slices.Repeat([]uint64{quiet, signalling, one, quiet, 0, minusZero}, 3)
		right := slices.Repeat([]uint64{signalling, quiet, signalling, one, minusZero, 0}, 3)
		kernels[Float64][op](raw.Bytes(left), raw.Bytes(left), raw.Bytes(right))
		assert.Equal(t, slices.Repeat([]uint64{quiet, quieted, quieted, quiet, zero, zero}, 3), left, op)
	}
}
