package cases

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

func ownCPU() time.Duration { return readClock(unix.CLOCK_PROCESS_CPUTIME_ID) }

// cpuOf returns the CPU time of those of the processes that exist.
func cpuOf(pids []int) (sum time.Duration) {
	const scheduled = 2 // this is the identifier that clock_getcpuclockid(3) makes
	for _, pid := range pids {
		sum += readClock(^int32(pid)<<3 | scheduled)
	}
	return sum
}

func readClock(id int32) time.Duration {
	var t unix.Timespec
	if unix.ClockGettime(id, &t) != nil {
		return 0
	}
	return time.Duration(t.Nano())
}

// localWorker returns the worker that gorun started beside this rank, if any. It may be gobench itself, with a rank's
// arguments. Only a host's first rank gets it, so that it is counted once.
var localWorker = sync.OnceValue(func() []int {
	if os.Getenv(settings.LocalRank) != "0" {
		return nil
	}
	return slices.DeleteFunc(proc.Children(os.Getppid()), func(pid int) bool {
		environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		return err != nil || !strings.Contains(string(environ), settings.Worker+"=")
	})
})

func resident() (bytes int, err error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var total, pages int
	_, err = fmt.Sscan(string(statm), &total, &pages)
	return pages * os.Getpagesize(), err
}
