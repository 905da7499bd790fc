// Package machine measures and changes the conditions that all contestants of a comparison share: the distance between
// the cores, and the cost of a system call.
package machine

import (
	"syscall"
	"time"
)

// SyscallTime returns how long a system call takes that does next to nothing.
func SyscallTime() time.Duration {
	const calls = 10000
	start := time.Now()
	for range calls {
		syscall.Getppid()
	}
	return time.Since(start) / calls
}
