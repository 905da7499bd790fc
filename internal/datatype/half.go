package datatype

import "math"

// The bits of a float32.
const (
	signBit32  = 1 << 31
	infinity32 = 0xff << 23
)

// The bits of a Float16, and how they relate to those of a float32.
const (
	signBit16  = 1 << 15
	infinity16 = 0x1f << 10
	quietBit16 = 1 << 9
	minNormal  = 1 << 10
	// A float32 has extraBits more in its fraction, and rebias more in its exponent.
	extraBits = 23 - 10
	rebias    = (127 - 15) << 23
)

const quietBitB16 = 1 << 6

// WidenFloat16 returns the value of a Float16's bits, exactly.
func WidenFloat16(h uint16) float32 {
	bits := uint32(h&^signBit16) << extraBits
	switch magnitude := h &^ signBit16; {
	case magnitude >= infinity16:
		bits |= infinity32
	case magnitude >= minNormal:
		bits += rebias
	default:
		bits = math.Float32bits(float32(magnitude) * 0x1p-24)
	}
	return math.Float32frombits(uint32(h&signBit16)<<16 | bits)
}

// NarrowFloat16 rounds f to the nearest Float16, and a tie to even. A NaN is quieted, and keeps its upper bits.
func NarrowFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	sign := uint16(bits>>16) & signBit16
	switch bits &^= signBit32; {
	case bits > infinity32:
		return sign | infinity16 | quietBit16 | uint16(bits>>extraBits)%minNormal
	case bits >= rebias+minNormal<<extraBits:
		return sign | uint16(min(shiftToNearest(bits-rebias, extraBits), infinity16))
	}
	// The last bit of 0.5 is worth 2^-24, as a subnormal's is, so the addition does the rounding.
	return sign | uint16(math.Float32bits(math.Float32frombits(bits)+0.5))
}

// WidenBFloat16 is WidenFloat16 for a BFloat16, which is the upper half of a float32.
func WidenBFloat16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

// NarrowBFloat16 is NarrowFloat16 for a BFloat16.
func NarrowBFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	if isNaN(f) {
		return uint16(bits>>16) | quietBitB16
	}
	return uint16(shiftToNearest(bits, 16))
}

// shiftToNearest drops n bits, and rounds a tie to even. A fraction that overflows carries into the exponent.
func shiftToNearest(bits uint32, n uint) uint32 { return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n }

func combineFloat16(op Op, l, r uint16) uint16 {
	return NarrowFloat16(combineWidened(op, WidenFloat16(l), WidenFloat16(r)))
}

func combineBFloat16(op Op, l, r uint16) uint16 {
	return NarrowBFloat16(combineWidened(op, WidenBFloat16(l), WidenBFloat16(r)))
}

// combineWidened is one step of the kernels of float32.
//
// Narrowing its result gives what rounding the exact one would. Rounding a sum twice is harmless, because a float32 has
// at least 2p+2 bits for a format of p, here 11 or 8. A product that does not overflow is exact, or else at most
// 255*255 * 2^-150, which stays below half of the least BFloat16.
func combineWidened(op Op, l, r float32) float32 {
	switch r = rightOperand(l, r); {
	case op == Sum || isNaN(r):
		return l + r
	case op == Prod:
		return l * r
	case op == Min:
		return min(l, r)
	}
	return max(l, r)
}
