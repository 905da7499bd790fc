package progress

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/raw"
)

// yieldCore lets another thread have this core.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// leaveCore moves this thread to another of the cores that it may use, by briefly forbidding it this one.
func leaveCore() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	core, ok := raw.Core()
	if !ok || unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	if others.Clear(core); unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // it was allowed a moment ago
	}
}
