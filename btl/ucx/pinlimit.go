//go:build ucx && cgo && linux

package ucx

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A pinLimit is how many bytes the module lets the process pin, or 0 for any number.
type pinLimit int

// readPinLimit returns three quarters of ulimit -l. The rest is for UCX's own buffers, which grow with the traffic, and
// without which no connection works.
func readPinLimit() pinLimit {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur >= 1<<62 || exemptFromLimit() {
		return 0
	}
	return pinLimit(max(1, limit.Cur/4*3))
}

// exemptFromLimit reports whether the process has CAP_IPC_LOCK. The kernel honours that only in the initial user
// namespace, so not in a rootless container.
func exemptFromLimit() bool {
	const initialNamespace = 0xEFFFFFFD // its inode, the same in every kernel
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/user", &namespace) == nil && namespace.Ino != initialNamespace {
		return false
	}
	return ownStatus("CapEff", 16)>>unix.CAP_IPC_LOCK&1 != 0
}

// excess returns by how much n more bytes would exceed the limit.
func (l pinLimit) excess(n int) int {
	if l == 0 {
		return 0
	}
	return max(0, pinnedBytes()+n-int(l))
}

// pinnedBytes returns what the kernel counts against ulimit -l when a device registers memory.
func pinnedBytes() int { return int(ownStatus("VmPin", 10)) << 10 }

// ownStatus returns a number from /proc/self/status, or 0.
func ownStatus(name string, base int) uint64 {
	text, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseUint(strings.Trim(line, "\t kB"), base, 64)
	return n
}
