package shm

import (
	"runtime"
	"slices"
	"sync"
	"weak"
)

// A retiredMapping is a retired mapping that some goroutine may still be using.
type retiredMapping struct {
	ref   weak.Pointer[[]byte]
	size  uint64
	unmap func()
}

var retired struct {
	sync.Mutex
	list  []retiredMapping
	bytes uint64
}

// UnmapAfter calls unmap once the garbage collector finds ref unreachable, or at once if ref is nil.
// ref points to a retired mapping, whose users keep ref alive for as long as they touch the memory.
// That costs them nothing, unlike a count of users.
func UnmapAfter(ref *[]byte, unmap func()) {
	if ref == nil {
		unmap()
		return
	}
	retired.Lock()
	defer retired.Unlock()
	retired.list = append(retired.list, retiredMapping{weak.Make(ref), uint64(len(*ref)), unmap})
	retired.bytes += uint64(len(*ref))
	runtime.AddCleanup(ref, func(struct{}) { sweep() }, struct{}{})
}

func sweep() {
	retired.Lock()
	defer retired.Unlock()
	retired.list = slices.DeleteFunc(retired.list, func(r retiredMapping) bool {
		if r.ref.Value() != nil {
			return false
		}
		r.unmap()
		retired.bytes -= r.size
		return true
	})
}

// maxRetired bounds the bytes of addresses that wait for a garbage collection. Mappings are not on the heap, so they
// never cause one by themselves.
const maxRetired = 1 << 30

// Collect runs the garbage collector if the mappings that wait for it exceed maxRetired, or an eighth of the address space allowed.
func Collect() { collectAbove(min(maxRetired, share())) }

// collectAbove reports whether it ran the garbage collector.
func collectAbove(bytes uint64) bool {
	retired.Lock()
	due := retired.bytes > bytes
	retired.Unlock()
	if due {
		runtime.GC()
		sweep()
	}
	return due
}
