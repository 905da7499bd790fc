package raw

import "unsafe"

// CopyLine and CopyWords are inlined as a few fixed-size moves, whereas copy is a call that first branches on the
// length. Their dst must be at least as long as src.

// IsLine reports whether CopyLine takes n bytes.
func IsLine(n int) bool { return uint(n-32) <= 32 }

// CopyLine copies from 32 to 64 bytes, which must not overlap dst.
func CopyLine(dst, src []byte) {
	d, s, last := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)), len(src)-32
	(*halfLine)(d).a = (*halfLine)(s).a
	(*halfLine)(d).b = (*halfLine)(s).b
	d, s = unsafe.Add(d, last), unsafe.Add(s, last)
	(*halfLine)(d).a = (*halfLine)(s).a
	(*halfLine)(d).b = (*halfLine)(s).b
}

type halfLine struct{ a, b [16]byte }

// IsWords reports whether CopyWords takes n bytes.
func IsWords(n int) bool { return uint(n-8) <= 8 }

// CopyWords copies from 8 to 16 bytes, which may overlap dst.
func CopyWords(dst, src []byte) {
	d, s, last := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)), len(src)-8
	head, tail := *(*word)(s), *(*word)(unsafe.Add(s, last))
	*(*word)(d), *(*word)(unsafe.Add(d, last)) = head, tail
}

type word = [8]byte

// From 1 MiB, copy bypasses the cache on amd64. That is slower for data that would have fitted, and faster once
// source and destination outgrow this core's share of the last level. So up to MaxCached, Copy works in steps of
// cachedStep.
const (
	cachedStep = 256 << 10
	// MaxCached is the most data that is worth keeping in the caches.
	MaxCached = 4 << 20
)

// Copy is copy for data that may be large, to a dst that is at least as long.
func Copy(dst, src []byte) {
	if len(src) > cachedStep {
		copyLarge(dst, src)
		return
	}
	copy(dst, src)
}

func copyLarge(dst, src []byte) {
	// Steps from the front would overwrite what is still to be read if dst starts within src.
	if len(src) <= MaxCached && Address(dst)-Address(src) >= uint64(len(src)) {
		for ; len(src) > cachedStep; dst, src = dst[cachedStep:], src[cachedStep:] {
			copy(dst, src[:cachedStep])
		}
	}
	copy(dst, src)
}
