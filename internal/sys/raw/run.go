package raw

import (
	"sync/atomic"
	"unsafe"
)

// A Run is the frames at the start of Frames that begin with the same 32 bits as the first. Each takes Stride bytes, and
// has a record of Len bytes after Skip bytes. The first lies within Frames.
type Run struct {
	Frames            []byte
	Stride, Skip, Len int
	// Either flag ends the run early.
	Stop [2]*Flag
}

// A Flag is an atomic.Bool that Each can test without a branch of its own.
type Flag struct{ word atomic.Uint32 }

// Load reports whether the flag is set.
func (f *Flag) Load() bool { return f.word.Load() != 0 }

// Store sets or clears the flag.
func (f *Flag) Store(set bool) {
	if set {
		f.word.Store(1)
	} else {
		f.word.Store(0)
	}
}

// Each calls f with each record of a run, until that fails, and returns the number of calls that have succeeded.
//
// It does as little as it can between two calls. f usually misses the cache, and the processor overlaps those misses
// only if few instructions lie between them.
//
//go:nocheckptr
func Each[H, T any](r Run, handle *H, f func(*H, []T) error) (int, error) {
	frame := unsafe.Pointer(unsafe.SliceData(r.Frames))
	header, most := *(*uint32)(frame), len(r.Frames)/r.Stride
	n := r.Len / int(unsafe.Sizeof(*new(T)))
	for count := 1; ; count++ {
		record := struct {
			data     unsafe.Pointer
			len, cap int
		}{unsafe.Add(frame, r.Skip), n, n}
		if err := f(handle, *(*[]T)(unsafe.Pointer(&record))); err != nil {
			return count - 1, err
		}
		if count == most {
			return count, nil
		}
		frame = unsafe.Add(frame, r.Stride)
		if *(*uint32)(frame)^header|r.Stop[0].word.Load()|r.Stop[1].word.Load() != 0 {
			return count, nil
		}
	}
}
