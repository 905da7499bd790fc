package raw

import "unsafe"

// IsShort reports whether CopyShort takes n bytes.
func IsShort(n int) bool { return n >= 16 && n <= 64 }

// CopyShort copies src to a dst of the same length that lies apart from it. It is inlined
// as four moves that may overlap, where copy is a call that first sorts out the length.
func CopyShort(dst, src []byte) {
	d, s, last := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)), len(src)-16
	second := min(16, last)
	*(*chunk)(d) = *(*chunk)(s)
	*(*chunk)(unsafe.Add(d, second)) = *(*chunk)(unsafe.Add(s, second))
	*(*chunk)(unsafe.Add(d, last-second)) = *(*chunk)(unsafe.Add(s, last-second))
	*(*chunk)(unsafe.Add(d, last)) = *(*chunk)(unsafe.Add(s, last))
}

type chunk = [16]byte

// IsWords reports whether CopyWords takes n bytes.
func IsWords(n int) bool { return uint(n-8) <= 8 }

// CopyWords is CopyShort for one or two words. dst may be longer than src.
func CopyWords(dst, src []byte) {
	d, s, last := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)), len(src)-8
	*(*word)(d) = *(*word)(s)
	*(*word)(unsafe.Add(d, last)) = *(*word)(unsafe.Add(s, last))
}

type word = [8]byte

// From 1 MiB, copy bypasses the cache on amd64, which halves its speed for data that would have fitted.
const (
	cachedStep = 256 << 10
	maxCached  = 12 << 20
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
	if len(src) <= maxCached && Address(dst)-Address(src) >= uint64(len(src)) {
		for ; len(src) > cachedStep; dst, src = dst[cachedStep:], src[cachedStep:] {
			copy(dst, src[:cachedStep])
		}
	}
	copy(dst, src)
}
