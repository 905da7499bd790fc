package shm

import "sync"

var kept struct {
	sync.Mutex
	slices [][]byte
}

// Keep keeps b from the garbage collector for the rest of the process's life, because another process may write to it.
func Keep(b []byte) {
	kept.Lock()
	defer kept.Unlock()
	kept.slices = append(kept.slices, b)
}
