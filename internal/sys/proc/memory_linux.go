package proc

import (
	"fmt"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// Memory returns the bytes that this process may fill, by the machine's memory and its control groups' limits.
func Memory() int {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for a bad address
	return min(int(info.Totalram)*int(info.Unit), memoryLimit(os.DirFS("/")))
}

func memoryLimit(root fs.FS) int {
	least := math.MaxInt
	for text := range limits(root, "memory", "memory.max", "memory.limit_in_bytes") {
		var limit int
		if _, err := fmt.Sscan(text, &limit); err == nil && limit > 0 {
			least = min(least, limit)
		}
	}
	return least
}
