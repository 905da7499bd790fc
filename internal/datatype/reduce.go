package datatype

import "github.com/gorun-hpc/mpi/internal/sys/raw"

// A Kernel stores left[i] op right[i] in dst[i], in private memory. The three are
// equally long, and dst may be either operand.
type Kernel func(dst, left, right []byte)

// Kernel returns op's kernel for the scalars of t, or nil if op cannot reduce them.
func (t *Type) Kernel(op Op) Kernel {
	if op >= opCount {
		return nil
	}
	return kernels[t.Kind][op]
}

// KernelFor is Kernel for operands of n bytes. It skips the vector kernel if they are too short for it. op must have a
// kernel.
func (t *Type) KernelFor(op Op, n int) Kernel { return kernelFor(t.Kind, op, n) }

func kernelFor(kind Kind, op Op, n int) Kernel {
	if n < vectorBlock {
		return portable[kind][op]
	}
	return kernels[kind][op]
}

// vectorBlock is the number of bytes that a vector kernel takes at a time.
const vectorBlock = 64

var kernels = withVectors(portable)

var portable = [kindCount][opCount]Kernel{
	Bool: {And: and[uint8], Or: or[uint8], Xor: xor[uint8]},
	Int8: integerKernels[int8](), Int16: integerKernels[int16](), Int32: integerKernels[int32](), Int64: integerKernels[int64](),
	Uint8: integerKernels[uint8](), Uint16: integerKernels[uint16](), Uint32: integerKernels[uint32](), Uint64: integerKernels[uint64](),
	Float32: floatKernels[float32](), Float64: floatKernels[float64](),
	Complex64:  {Sum: floatSum[float32], Prod: product[complex64]},
	Complex128: {Sum: floatSum[float64], Prod: product[complex128]},
	Float16:    halfKernels(combineFloat16), BFloat16: halfKernels(combineBFloat16),
}

type (
	anyInteger interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	anyFloat interface{ float32 | float64 }
)

func integerKernels[N anyInteger]() [opCount]Kernel {
	return [opCount]Kernel{Sum: sum[N], Prod: product[N], Min: least[N], Max: greatest[N], And: and[N], Or: or[N], Xor: xor[N]}
}

func floatKernels[F anyFloat]() [opCount]Kernel {
	return [opCount]Kernel{Sum: floatSum[F], Prod: floatProduct[F], Min: floatLeast[F], Max: floatGreatest[F]}
}

// halfKernels can afford a call per element, which costs little beside the three conversions.
func halfKernels(combine func(op Op, l, r uint16) uint16) (ops [opCount]Kernel) {
	for op := Sum; op <= Max; op++ {
		ops[op] = func(dst, left, right []byte) {
			d, l, r := Operands[uint16](dst, left, right)
			for i := range d {
				d[i] = combine(op, l[i], r[i])
			}
		}
	}
	return ops
}

// Operands returns a kernel's arguments as elements.
func Operands[T any](dst, left, right []byte) (d, l, r []T) {
	d = raw.Slice[T](dst)
	return d, raw.Slice[T](left)[:len(d)], raw.Slice[T](right)[:len(d)]
}

// Each operation has a loop of its own, because a call per element would cost more than the arithmetic.

func sum[N anyInteger](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = l[i] + r[i]
	}
}

func product[N anyInteger | complex64 | complex128](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = l[i] * r[i]
	}
}

func least[N anyInteger](dst, left, right []byte) {
	d, l, r := Operands[N](dst, left, right)
	for i := range d {
		d[i] = min(l[i], r[i])
	}
}

func greatest[N anyInteger](dst, left, right []byte) {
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

// rightOperand returns r, or l if that is a NaN, so that the left of two NaNs always wins. The processor alone would
// choose by the order of the instruction's operands, which is up to the compiler.
func rightOperand[F anyFloat](l, r F) F {
	if isNaN(l) {
		return l
	}
	return r
}

func isNaN[F anyFloat](f F) bool { return f != f } //nolint:gocritic // math.IsNaN would convert a float32 first

func floatSum[F anyFloat](dst, left, right []byte) {
	d, l, r := Operands[F](dst, left, right)
	for i := range d {
		d[i] = l[i] + rightOperand(l[i], r[i])
	}
}

func floatProduct[F anyFloat](dst, left, right []byte) {
	d, l, r := Operands[F](dst, left, right)
	for i := range d {
		d[i] = l[i] * rightOperand(l[i], r[i])
	}
}

// The built-in min and max mix the bits of a NaN with the other operand's on some processors.

func floatLeast[F anyFloat](dst, left, right []byte) {
	d, l, r := Operands[F](dst, left, right)
	for i := range d {
		if a, b := l[i], rightOperand(l[i], r[i]); isNaN(b) {
			d[i] = a + b
		} else {
			d[i] = min(a, b)
		}
	}
}

func floatGreatest[F anyFloat](dst, left, right []byte) {
	d, l, r := Operands[F](dst, left, right)
	for i := range d {
		if a, b := l[i], rightOperand(l[i], r[i]); isNaN(b) {
			d[i] = a + b
		} else {
			d[i] = max(a, b)
		}
	}
}
