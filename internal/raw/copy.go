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
