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
	// collections is retired.collections at its coming.
	collections uint64
}

var retired struct {
	sync.Mutex
	list []retiredMapping
	// collections counts those that this package has started.
	collections uint64
	// waiting and bytes count the mappings that have come since the latest of them. The others were in use then, perhaps
	// by a window that is still open, and are no reason for one more.
	waiting int
	bytes   uint64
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
	retired.list = append(retired.list, retiredMapping{weak.Make(ref), uint64(len(*ref)), unmap, retired.collections})
	retired.waiting++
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
		if r.collections == retired.collections {
			retired.waiting--
			retired.bytes -= r.size
		}
		return true
	})
}

// These bound the bytes of addresses, and the mappings, that wait for a garbage collection. Mappings are not on the heap,
// so they never cause one by themselves. By default Linux lets a process have 65,530.
const (
	maxRetired = 1 << 30
	maxWaiting = 4096
)

// Collect runs the garbage collector if the mappings that wait for it exceed maxWaiting, maxRetired, or an eighth of the
// address space allowed.
func Collect() {
	limit := min(maxRetired, share())
	collectIf(func() bool { return retired.waiting > maxWaiting || retired.bytes > limit })
}

// collectAny runs the garbage collector if that might free a mapping, and reports whether it did.
func collectAny() bool { return collectIf(func() bool { return len(retired.list) > 0 }) }

func collectIf(isDue func() bool) bool {
	retired.Lock()
	due := isDue()
	if due {
		retired.collections++
		retired.waiting, retired.bytes = 0, 0
	}
	retired.Unlock()
	if due {
		runtime.GC()
		sweep()
	}
	return due
}
