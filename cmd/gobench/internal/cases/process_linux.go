package cases

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
)

func ownCPU() time.Duration { return readClock(unix.CLOCK_PROCESS_CPUTIME_ID) }

// cpuOf returns a process's CPU time, or 0 if there is no such process.
func cpuOf(pid int) time.Duration {
	if pid == 0 {
		return 0
	}
	const scheduled = 2 // this is the identifier that clock_getcpuclockid(3) makes
	return readClock(^int32(pid)<<3 | scheduled)
}

func readClock(id int32) time.Duration {
	var t unix.Timespec
	if unix.ClockGettime(id, &t) != nil {
		return 0
	}
	return time.Duration(t.Nano())
}

// localWorker returns the worker that gorun started beside this rank, or 0.
// Only a host's first rank gets it, so that it is counted once.
var localWorker = sync.OnceValue(func() int {
	if os.Getenv(settings.LocalRank) != "0" {
		return 0
	}
	sibling := fmt.Sprintf("\nPPid:\t%d\n", os.Getppid())
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && procHas(pid, "status", sibling) && procHas(pid, "cmdline", "\x00"+proto.ModeWorker+"\x00") {
			return pid
		}
	}
	return 0
})

func procHas(pid int, file, text string) bool {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return err == nil && strings.Contains(string(content), text)
}

func resident() (bytes int, err error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var total, pages int
	_, err = fmt.Sscan(string(statm), &total, &pages)
	return pages * os.Getpagesize(), err
}
