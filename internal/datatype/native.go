//go:build (amd64 || arm64) && !race

package datatype

// scatterNative applies n > 0 updates of a batch with the CPU's own atomic instructions, and fetches each word some
// updates ahead. Go has no atomic exclusive or, and no prefetch that is inlined.
//
//go:noescape
func scatterNative(op nativeOp, mem, places, operands *byte, n, placeStride, operandStride, scale int)
