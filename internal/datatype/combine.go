package datatype

import "math"

// A combiner applies an operation to the bits of two scalars of up to 8 bytes.
// Bits of the result beyond the scalar's size mean nothing.
type combiner func(old, operand uint64) uint64

var combiners = [kindCount][opCount]combiner{
	Bool: integerOps[uint8](),
	Int8: integerOps[int8](), Int16: integerOps[int16](), Int32: integerOps[int32](), Int64: integerOps[int64](),
	Uint8: integerOps[uint8](), Uint16: integerOps[uint16](), Uint32: integerOps[uint32](), Uint64: integerOps[uint64](),
	Float32: floatOps(float32From, float32Bits), Float64: floatOps(math.Float64frombits, math.Float64bits),
	Complex64: {Prod: multiplyComplex64},
	Float16:   halfOps(combineFloat16), BFloat16: halfOps(combineBFloat16),
}

func replace(_, operand uint64) uint64 { return operand }

func integerOps[N int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64]() [opCount]combiner {
	return [opCount]combiner{
		Sum:  func(a, b uint64) uint64 { return a + b },
		Prod: func(a, b uint64) uint64 { return a * b },
		Min:  func(a, b uint64) uint64 { return uint64(min(N(a), N(b))) },
		Max:  func(a, b uint64) uint64 { return uint64(max(N(a), N(b))) },
		And:  func(a, b uint64) uint64 { return a & b },
		Or:   func(a, b uint64) uint64 { return a | b },
		Xor:  func(a, b uint64) uint64 { return a ^ b },
	}
}

func floatOps[F float32 | float64](from func(uint64) F, bits func(F) uint64) [opCount]combiner {
	return [opCount]combiner{
		Sum:  func(a, b uint64) uint64 { return bits(from(a) + from(b)) },
		Prod: func(a, b uint64) uint64 { return bits(from(a) * from(b)) },
		Min:  func(a, b uint64) uint64 { return bits(min(from(a), from(b))) },
		Max:  func(a, b uint64) uint64 { return bits(max(from(a), from(b))) },
	}
}

func halfOps(combine func(op Op, l, r uint16) uint16) (ops [opCount]combiner) {
	for op := Sum; op <= Max; op++ {
		ops[op] = func(a, b uint64) uint64 { return uint64(combine(op, uint16(a), uint16(b))) }
	}
	return ops
}

func float32From(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }
func float32Bits(f float32) uint64    { return uint64(math.Float32bits(f)) }

func multiplyComplex64(a, b uint64) uint64 {
	product := complex(float32From(a), float32From(a>>32)) * complex(float32From(b), float32From(b>>32))
	return float32Bits(real(product)) | float32Bits(imag(product))<<32
}
