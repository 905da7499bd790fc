package datatype

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A format models a float of 16 bits from its definition, in float64 and with none of the package's bit tricks.
type format struct {
	kind         Kind
	fractionBits int
	widen        func(uint16) float32
	narrow       func(float32) uint16
	// magnitudes has the value of each encoding up to that of infinity, which stands for the next power of two.
	magnitudes []float64
}

func eachFormat(t *testing.T, test func(t *testing.T, f *format)) {
	for _, f := range []*format{
		{kind: Float16, fractionBits: 10, widen: WidenFloat16, narrow: NarrowFloat16},
		{kind: BFloat16, fractionBits: 7, widen: WidenBFloat16, narrow: NarrowBFloat16},
	} {
		one, bias := 1<<f.fractionBits, 1<<(14-f.fractionBits)-1
		for h := range int(f.infinity()) + 1 {
			exponent, fraction := h/one, h%one
			f.magnitudes = append(f.magnitudes, math.Ldexp(float64(min(exponent, 1)*one+fraction), max(exponent, 1)-bias-f.fractionBits))
		}
		t.Run(f.kind.String(), func(t *testing.T) { test(t, f) })
	}
}

func (f *format) infinity() uint16      { return 0x7fff >> f.fractionBits << f.fractionBits }
func (f *format) isNaN(h uint16) bool   { return h&0x7fff > f.infinity() }
func (f *format) quiet(h uint16) uint16 { return h | 1<<(f.fractionBits-1) }

// value takes any number but a NaN.
func (f *format) value(h uint16) float64 {
	sign := 1 - 2*int(h>>15)
	if h&0x7fff == f.infinity() {
		return math.Inf(sign)
	}
	return float64(sign) * f.magnitudes[h&0x7fff]
}

func (f *format) round(x float64) uint16 {
	if math.Signbit(x) {
		return 0x8000 | f.round(-x)
	}
	h, _ := slices.BinarySearch(f.magnitudes[:f.infinity()], x)
	if h > 0 {
		if middle := (f.magnitudes[h-1] + f.magnitudes[h]) / 2; x < middle || x == middle && h%2 == 1 {
			h--
		}
	}
	return uint16(h)
}

// gives reports whether got is l op r. A float64 holds every product exactly, and every sum but those whose lesser term
// is far too small to matter.
func (f *format) gives(op Op, l, r, got uint16) bool {
	if f.isNaN(l) {
		return got == f.quiet(l)
	}
	if f.isNaN(r) {
		return got == f.quiet(r)
	}
	a, b := f.value(l), f.value(r)
	exact := [...]float64{Sum: a + b, Prod: a * b, Min: min(a, b), Max: max(a, b)}[op]
	if math.IsNaN(exact) { // whose sign is the processor's choice
		return got&0x7fff == f.quiet(f.infinity())
	}
	return got == f.round(exact)
}

func TestEveryHalfWidensExactlyAndComesBack(t *testing.T) {
	eachFormat(t, func(t *testing.T, f *format) {
		for i := range 1 << 16 {
			h := uint16(i)
			wide, back := f.widen(h), h
			if f.isNaN(h) {
				back = f.quiet(h)
			}
			if isNaN(wide) != f.isNaN(h) || !f.isNaN(h) && math.Float64bits(float64(wide)) != math.Float64bits(f.value(h)) || f.narrow(wide) != back {
				t.Fatalf("%#04x widens to %g, which narrows to %#04x", h, wide, f.narrow(wide))
			}
		}
	})
}

func TestHalvesRoundToNearestEven(t *testing.T) {
	eachFormat(t, func(t *testing.T, f *format) {
		check := func(bits uint32) {
			for _, x := range []float32{math.Float32frombits(bits), math.Float32frombits(bits ^ 1<<31)} {
				got := f.narrow(x)
				if isNaN(x) && (!f.isNaN(got) || got != f.quiet(got)) || !isNaN(x) && got != f.round(float64(x)) {
					t.Fatalf("%g (%#08x) narrows to %#04x", x, math.Float32bits(x), got)
				}
			}
		}
		for h, above := range f.magnitudes[1:] {
			for _, edge := range []float64{(f.magnitudes[h] + above) / 2, above} {
				bits := math.Float32bits(float32(edge))
				check(bits - 1)
				check(bits)
				check(bits + 1)
			}
		}
		// These have every exponent, and NaNs whose payload is all in the bits that go.
		for top := range uint32(1 << 15) {
			check(top << 16)
			check(top<<16 | 1)
			check(top<<16 | 0xffff)
		}
	})
}

// Each of these operands meets every number on either side, in the portable kernel, the vector kernel and a window.
func TestHalfArithmeticRoundsOnce(t *testing.T) {
	eachFormat(t, func(t *testing.T, f *format) {
		inf, random := f.infinity(), rand.New(rand.NewPCG(*kernelSeed, 0))
		operands := []uint16{0, 0x8000, 1, 1<<f.fractionBits - 1, f.round(1) - 1, f.round(-1.5), inf - 1, inf, 0x8000 | inf + 1, f.quiet(inf + 2)}
		for range 4 {
			operands = append(operands, uint16(random.Uint32()))
		}
		all := make([]uint16, 1<<16)
		for i := range all {
			all[i] = uint16(i)
		}
		for _, operand := range operands {
			same := slices.Repeat([]uint16{operand}, len(all))
			for op := Sum; op <= Max; op++ {
				f.checkArithmetic(t, op, all, same)
				f.checkArithmetic(t, op, same, all)
			}
		}
	})
}

func (f *format) checkArithmetic(t *testing.T, op Op, left, right []uint16) {
	plain, vector, atomic := make([]uint16, len(left)), make([]uint16, len(left)), slices.Clone(left)
	portable[f.kind][op](raw.Bytes(plain), raw.Bytes(left), raw.Bytes(right))
	kernels[f.kind][op](raw.Bytes(vector), raw.Bytes(left), raw.Bytes(right))
	Update{op, f.kind, 2}.Apply(raw.Bytes(atomic), raw.Bytes(right), nil)
	for i, got := range plain {
		if !f.gives(op, left[i], right[i], got) || vector[i] != got || atomic[i] != got {
			t.Fatalf("%v of %#04x and %#04x is %#04x, by vectors %#04x, atomically %#04x", op, left[i], right[i], got, vector[i], atomic[i])
		}
	}
}

func TestAPeerCannotUpdateHalvesBitwise(t *testing.T) {
	eachFormat(t, func(t *testing.T, f *format) {
		for op := Sum; op <= NoOp; op++ {
			sent, b := Update{op, f.kind, 8}, make([]byte, UpdateSize)
			sent.Put(b)
			got, err := ParseUpdate(b)
			require.Equal(t, sent, got)
			require.Equal(t, op == And || op == Or || op == Xor, err != nil, op)
		}
	})
}
