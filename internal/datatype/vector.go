//go:build (amd64 || arm64) && !race

package datatype

// withVectors returns kernels that use vector instructions for whole blocks. Their results are the same, bit for bit.
func withVectors(all [kindCount][opCount]Kernel) [kindCount][opCount]Kernel {
	for kind := range vectors {
		for op, vector := range vectors[kind] {
			if vector != nil && hasVectors && (Kind(kind) != Float16 || hasFloat16Vectors) {
				all[kind][op] = byBlocks(vector, all[kind][op])
			}
		}
	}
	return all
}

func byBlocks(vector, rest Kernel) Kernel {
	return func(dst, left, right []byte) {
		n := len(dst) &^ (vectorBlock - 1)
		if n > 0 {
			vector(dst[:n], left[:n], right[:n])
		}
		if n < len(dst) {
			rest(dst[n:], left[n:], right[n:])
		}
	}
}

// vectors has the kernels in assembly, which take one or more whole blocks.
var vectors = [kindCount][opCount]Kernel{
	Bool:       {And: andBits, Or: orBits, Xor: xorBits},
	Int8:       {Sum: sum8, Min: leastInt8, Max: greatestInt8, And: andBits, Or: orBits, Xor: xorBits},
	Int16:      {Sum: sum16, Prod: product16, Min: leastInt16, Max: greatestInt16, And: andBits, Or: orBits, Xor: xorBits},
	Int32:      {Sum: sum32, Prod: product32, Min: leastInt32, Max: greatestInt32, And: andBits, Or: orBits, Xor: xorBits},
	Int64:      {Sum: sum64, Min: leastInt64, Max: greatestInt64, And: andBits, Or: orBits, Xor: xorBits},
	Uint8:      {Sum: sum8, Min: leastUint8, Max: greatestUint8, And: andBits, Or: orBits, Xor: xorBits},
	Uint16:     {Sum: sum16, Prod: product16, Min: leastUint16, Max: greatestUint16, And: andBits, Or: orBits, Xor: xorBits},
	Uint32:     {Sum: sum32, Prod: product32, Min: leastUint32, Max: greatestUint32, And: andBits, Or: orBits, Xor: xorBits},
	Uint64:     {Sum: sum64, Min: leastUint64, Max: greatestUint64, And: andBits, Or: orBits, Xor: xorBits},
	Float32:    {Sum: sumFloat32, Prod: productFloat32, Min: leastFloat32, Max: greatestFloat32},
	Float64:    {Sum: sumFloat64, Prod: productFloat64, Min: leastFloat64, Max: greatestFloat64},
	Complex64:  {Sum: sumFloat32},
	Complex128: {Sum: sumFloat64},
	Float16:    {Sum: sumFloat16, Prod: productFloat16, Min: leastFloat16, Max: greatestFloat16},
	BFloat16:   {Sum: sumBFloat16, Prod: productBFloat16, Min: leastBFloat16, Max: greatestBFloat16},
}

func sum8(dst, left, right []byte)
func sum16(dst, left, right []byte)
func sum32(dst, left, right []byte)
func sum64(dst, left, right []byte)
func product16(dst, left, right []byte)
func product32(dst, left, right []byte)
func andBits(dst, left, right []byte)
func orBits(dst, left, right []byte)
func xorBits(dst, left, right []byte)
func leastInt8(dst, left, right []byte)
func leastInt16(dst, left, right []byte)
func leastInt32(dst, left, right []byte)
func leastInt64(dst, left, right []byte)
func leastUint8(dst, left, right []byte)
func leastUint16(dst, left, right []byte)
func leastUint32(dst, left, right []byte)
func leastUint64(dst, left, right []byte)
func greatestInt8(dst, left, right []byte)
func greatestInt16(dst, left, right []byte)
func greatestInt32(dst, left, right []byte)
func greatestInt64(dst, left, right []byte)
func greatestUint8(dst, left, right []byte)
func greatestUint16(dst, left, right []byte)
func greatestUint32(dst, left, right []byte)
func greatestUint64(dst, left, right []byte)
func sumFloat32(dst, left, right []byte)
func productFloat32(dst, left, right []byte)
func leastFloat32(dst, left, right []byte)
func greatestFloat32(dst, left, right []byte)
func sumFloat64(dst, left, right []byte)
func productFloat64(dst, left, right []byte)
func leastFloat64(dst, left, right []byte)
func greatestFloat64(dst, left, right []byte)
func sumFloat16(dst, left, right []byte)
func productFloat16(dst, left, right []byte)
func leastFloat16(dst, left, right []byte)
func greatestFloat16(dst, left, right []byte)
func sumBFloat16(dst, left, right []byte)
func productBFloat16(dst, left, right []byte)
func leastBFloat16(dst, left, right []byte)
func greatestBFloat16(dst, left, right []byte)
