//go:build !linux

package cases

import (
	"syscall"
	"time"
)

func ownUsage() (u syscall.Rusage) {
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only for bad arguments
	return u
}

func ownCPU() time.Duration {
	u := ownUsage()
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// Another process's CPU time is read on Linux only.
func cpuOf([]int) time.Duration { return 0 }
func localWorker() []int        { return nil }

// resident returns the peak size, since getrusage does not report the current one.
func resident() (bytes int, err error) { return int(ownUsage().Maxrss), nil }
