package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// UsageOf returns what the given processes use now.
func UsageOf(pids []int) (u Usage) {
	const (
		flags, firstTime, lastTime, threads = 6, 11, 14, 17
		// Such a process has its parent's memory, which must not count twice.
		forkedOnly = 0x40
		tick       = time.Second / 100
	)
	for _, pid := range pids {
		fields := strings.Fields(stat(pid))
		if len(fields) <= threads {
			continue
		}
		number := func(field int) int {
			n, _ := strconv.Atoi(fields[field])
			return n
		}
		for field := firstTime; field <= lastTime; field++ {
			u.CPU += time.Duration(number(field)) * tick
		}
		if number(flags)&forkedOnly == 0 {
			u.Memory += ownMemory(pid)
		}
		u.Threads += number(threads)
		u.Stopped = u.Stopped || fields[0] == "T"
	}
	return u
}

// ownMemory returns a process's resident bytes without those of mapped files, which the kernel can take back at any time.
func ownMemory(pid int) (bytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have ended
	for line := range strings.Lines(string(status)) {
		if name, value, _ := strings.Cut(line, ":"); name == "RssAnon" || name == "RssShmem" {
			kib, _ := strconv.Atoi(strings.Trim(value, " \tkB\n"))
			bytes += kib << 10
		}
	}
	return bytes
}

// KillFirst has the kernel choose a process, and those that it starts, before others when memory runs out.
func KillFirst(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0) // it may have ended
}

// MaxrssUnit is the bytes in a unit of Rusage.Maxrss.
const MaxrssUnit = 1 << 10
