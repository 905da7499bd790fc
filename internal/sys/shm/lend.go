package shm

import (
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A segment of which the application has had slices cannot be unmapped, because a slice may still be in use, so its
// addresses are lost for good. The garbage collector could tell when the last slice is gone, but only for a segment
// that is mapped over a block of Go's heap. Such a block counts as live data, which makes the collector allow as
// much more garbage. Segments therefore go into the heap only once the lost addresses threaten the process's limit,
// and only up to a bound.
var lending struct {
	sync.Mutex
	// lost counts the bytes of addresses that are retired for good, and inHeap those of the segments in open.
	lost, inHeap uint64
	// open keeps each block from the collector while other processes can write to it.
	open map[*Segment]struct{}
}

// share is an eighth of the address space that the process may use.
func share() uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil {
		limit.Cur = unix.RLIM_INFINITY
	}
	return limit.Cur / 8
}

// CreateLendable is Create for a segment of which the application may get slices. It ends with CloseFile, Retire and Free.
func CreateLendable(label string, size int) (*Segment, error) {
	s, err := Create(label, size)
	if err != nil {
		return nil, err
	}
	lending.Lock()
	defer lending.Unlock()
	if share := share(); lending.lost > share && lending.inHeap+uint64(size) <= share {
		s.moveToHeap()
	}
	return s, nil
}

// heapStep is more than Go's heap takes beyond the block for which it grows.
const heapStep = 128 << 20

// moveToHeap leaves a new segment where it is if it cannot move it.
func (s *Segment) moveToHeap() {
	size := len(s.Bytes)
	// Go's allocator crashes if it runs out of addresses, so a probe checks first that there are enough.
	probe, err := mmap(-1, size+heapStep, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return
	}
	Unmap(probe)
	block := heapBlock(size)
	fd, flags := -1, zeroPages
	if s.File != nil {
		fd, flags = int(s.File.Fd()), unix.MAP_SHARED
	}
	if mapOver(block, fd, flags) != nil {
		Keep(block) // a failed mapping may have left a hole
		return
	}
	Unmap(s.Bytes)
	if lending.open == nil {
		lending.open = map[*Segment]struct{}{}
	}
	s.Bytes, s.inHeap = block, true
	lending.open[s] = struct{}{}
	lending.inHeap += uint64(size)
}

// heapBlock returns size bytes of Go's heap, in pages that hold nothing else.
func heapBlock(size int) []byte {
	page := os.Getpagesize()
	// Unlike make, a Builder does not clear its memory, which would touch every page that is about to be replaced.
	var b strings.Builder
	b.Grow(size + 2*page)
	b.WriteByte(0)
	start := unsafe.Pointer(unsafe.StringData(b.String()))
	return unsafe.Slice((*byte)(unsafe.Add(start, -uintptr(start)%uintptr(page))), size)
}

// Retire retires the segment's mapping. Repeats do nothing.
func (s *Segment) Retire() {
	if s.retired {
		return
	}
	s.retired = true
	if mapOver(s.Bytes, -1, zeroPages) != nil || !s.inHeap {
		return
	}
	lending.Lock()
	defer lending.Unlock()
	delete(lending.open, s)
	lending.inHeap -= uint64(len(s.Bytes))
}

// Free gives back the segment's addresses, as UnmapAfter does. lent says that others may have slices of it.
func (s *Segment) Free(ref *[]byte, lent bool) {
	switch {
	case s.inHeap:
	case lent:
		lending.Lock()
		defer lending.Unlock()
		lending.lost += uint64(len(s.Bytes))
	default:
		UnmapAfter(ref, func() { Unmap(s.Bytes) })
	}
}
