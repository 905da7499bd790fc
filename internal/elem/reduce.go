package elem

import "github.com/gorun-hpc/mpi/internal/raw"

// A Kernel stores left[i] op right[i] in dst[i], in private memory. The three are
// equally long and aligned for their scalars; dst may be either operand.
type Kernel func(dst, left, right []byte)

// Kernel returns op's kernel for the scalars of t, or nil if op cannot reduce them.
func (t *Type) Kernel(op Op) Kernel {
	if op >= opCount {
		return nil
	}
	return kernels[t.Kind][op]
}

var kernels = [kindCount][opCount]Kernel{
	Bool: {And: and[uint8], Or: or[uint8], Xor: xor[uint8]},
	Int8: integerKernels[int8](), Int16: integerKernels[int16](), Int32: integerKernels[int32](), Int64: integerKernels[int64](),
	Uint8: integerKernels[uint8](), Uint16: integerKernels[uint16](), Uint32: integerKernels[uint32](), Uint64: integerKernels[uint64](),
	Float32:    {Sum: sum[float32], Prod: product[float32], Min: least[float32], Max: greatest[float32]},
	Float64:    {Sum: sum[float64], Prod: product[float64], Min: least[float64], Max: greatest[float64]},
	Complex64:  {Sum: sum[float32], Prod: product[complex64]},
	Complex128: {Sum: sum[float64], Prod: product[complex128]},
}

type (
	anyInteger interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	anyReal   interface{ anyInteger | float32 | float64 }
	anyNumber interface {
		anyReal | complex64 | complex128
	}
)

func integerKernels[N anyInteger]() [opCount]Kernel {
	return [opCount]Kernel{Sum: sum[N], Prod: product[N], Min: least[N], Max: greatest[N], And: and[N], Or: or[N], Xor: xor[N]}
}

// Operands returns a kernel's arguments as elements.
func Operands[T any](dst, left, right []byte) (d, l, r []T) {
	d = raw.Slice[T](dst)
	return d, raw.Slice[T](left)[:len(d)], raw.Slice[T](right)[:len(d)]
}

// Each operation has a loop of its own, because a call per element would cost more than the arithmetic.

func sum[N anyNumber](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = l[i] + r[i]
	}
}

func product[N anyNumber](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = l[i] * r[i]
	}
}

func least[N anyReal](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = min(l[i], r[i])
	}
}

func greatest[N anyReal](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = max(l[i], r[i])
	}
}

func and[N anyInteger](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = l[i] & r[i]
	}
}

func or[N anyInteger](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = l[i] | r[i]
	}
}

func xor[N anyInteger](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = l[i] ^ r[i]
	}
}
