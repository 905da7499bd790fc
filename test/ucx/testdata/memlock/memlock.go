// Package memlock lets a program run out of memory that it may pin.
package memlock

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Room is what Tighten leaves, which is enough for UCX's own buffers.
const Room = 3 << 20

// Tighten lowers ulimit -l to Room more than is pinned.
func Tighten() error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	_, rest, _ := strings.Cut(string(status), "VmPin:")
	var kib uint64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return err
	}
	return unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: kib<<10 + Room, Max: kib<<10 + Room})
}
