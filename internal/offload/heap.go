package offload

import "runtime/debug"

// HeapLimit returns the GOMEMLIMIT with which garbage alone does not take a process beyond that many bytes.
func HeapLimit(memory int) int { return max(memory-max(memory/8, 32<<20), memory/2) }

// fitHeap returns a function that lowers the process's GOMEMLIMIT to what its resident parts leave of memory. They lie
// outside the heap, so the collector does not know of them.
func fitHeap(memory int) func(parts int) {
	initial := debug.SetMemoryLimit(-1)
	return func(parts int) { debug.SetMemoryLimit(min(initial, int64(HeapLimit(memory-parts)))) }
}
