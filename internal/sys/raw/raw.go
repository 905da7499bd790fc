package raw

import (
	"sync/atomic"
	"unsafe"
)

// Bytes returns the memory of s, whose elements must hold no pointers.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*Size[T]())
}

// BytesOf returns the memory of *p, which must hold no pointers.
func BytesOf[T any](p *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), Size[T]())
}

// Slice returns as many whole T as b holds. T must have a size, and no pointers.
func Slice[T any](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Size[T]())
}

// At returns the T at the start of b, which must be aligned for it. T must hold no pointers.
func At[T any](b []byte) *T {
	return (*T)(unsafe.Pointer(unsafe.SliceData(b[:unsafe.Sizeof(*(*T)(nil))])))
}

// Array returns the first n elements in b. T must hold no pointers, but unlike for Slice it may be empty.
func Array[T any](b []byte, n int) []T {
	if Size[T]() == 0 {
		return make([]T, n)
	}
	return Slice[T](b)[:n]
}

// Size returns the size of a T in bytes.
func Size[T any]() int {
	var p *T
	return int(unsafe.Sizeof(*p))
}

// Address returns where b starts. The caller keeps b alive, and off the stack, while the number is in use.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// Overlap reports whether a and b share any memory.
func Overlap(a, b []byte) bool {
	from, to := Address(a), Address(b)
	return max(from, to) < min(from+uint64(len(a)), to+uint64(len(b)))
}

// Word32 returns the aligned word at the start of b.
func Word32(b []byte) *atomic.Uint32 {
	_ = b[:4:len(b)] // an index would count as a plain read for the race detector
	return (*atomic.Uint32)(unsafe.Pointer(&b[0]))
}

// Word64 returns the aligned word at the start of b.
func Word64(b []byte) *atomic.Uint64 {
	_ = b[:8:len(b)]
	return (*atomic.Uint64)(unsafe.Pointer(&b[0]))
}

// Cast returns the bits of v as a To, which must have the same size. Neither may hold pointers.
func Cast[To, From any](v From) To { return *(*To)(unsafe.Pointer(&v)) }

// Dynamic returns a number that is equal for values of the interface type I that hold the same concrete type.
func Dynamic[I any](v I) uintptr { return *(*uintptr)(unsafe.Pointer(&v)) }

// Enclosing32 returns the aligned word that holds b[0], and that byte's shift in it.
// The word may reach beyond b, but never into another page.
//
//go:nocheckptr
func Enclosing32(b []byte) (word *atomic.Uint32, shift uint) {
	p := unsafe.Pointer(&b[0])
	misalignment := uintptr(p) % 4
	return (*atomic.Uint32)(unsafe.Add(p, -int(misalignment))), uint(8 * misalignment)
}
