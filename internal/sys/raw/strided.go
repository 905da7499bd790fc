package raw

import "unsafe"

// CopyStrided copies n runs of size bytes, which begin dstStride and srcStride bytes apart. n and size must be
// positive, and no run may overlap another. It panics if a run lies beyond its slice.
func CopyStrided(dst, src []byte, n, size, dstStride, srcStride int) {
	_, _ = dst[(n-1)*dstStride+size-1], src[(n-1)*srcStride+size-1]
	d, s := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	switch {
	case size == 8:
		moveEach[[8]byte](d, s, n, dstStride, srcStride)
	case size == 4:
		moveEach[[4]byte](d, s, n, dstStride, srcStride)
	case size == 16:
		moveEach[[16]byte](d, s, n, dstStride, srcStride)
	case size == 1:
		moveEach[[1]byte](d, s, n, dstStride, srcStride)
	case size < 4:
		moveEnds[[2]byte](d, s, n, size-2, dstStride, srcStride)
	case size < 8:
		moveEnds[[4]byte](d, s, n, size-4, dstStride, srcStride)
	case size < 16:
		moveEnds[[8]byte](d, s, n, size-8, dstStride, srcStride)
	case size <= 32:
		moveEnds[[16]byte](d, s, n, size-16, dstStride, srcStride)
	default:
		for i := range n {
			copy(dst[i*dstStride:][:size], src[i*srcStride:][:size])
		}
	}
}

// moveEach copies runs of one W. A call of copy would cost more than such a move, and keep the processor from
// overlapping the cache misses of many runs.
func moveEach[W any](dst, src unsafe.Pointer, n, dstStride, srcStride int) {
	for d, s := 0, 0; n > 0; n, d, s = n-1, d+dstStride, s+srcStride {
		*(*W)(unsafe.Add(dst, d)) = *(*W)(unsafe.Add(src, s))
	}
}

// moveEnds copies runs that are covered by a W at their start and another at the offset last.
func moveEnds[W any](dst, src unsafe.Pointer, n, last, dstStride, srcStride int) {
	for d, s := 0, 0; n > 0; n, d, s = n-1, d+dstStride, s+srcStride {
		*(*W)(unsafe.Add(dst, d)) = *(*W)(unsafe.Add(src, s))
		*(*W)(unsafe.Add(dst, d+last)) = *(*W)(unsafe.Add(src, s+last))
	}
}
