package progress

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// yieldCore lets another thread have this core.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// leaveCore moves this thread to another of the cores that it may use.
func leaveCore() {
	if core, ok := raw.Core(); ok {
		restrictBriefly(func(cores unix.CPUSet) unix.CPUSet {
			cores.Clear(core)
			return cores
		})
	}
}

// moveTo moves this thread to a core, if it may use that.
func moveTo(core int) {
	restrictBriefly(func(cores unix.CPUSet) unix.CPUSet {
		if cores.IsSet(core) {
			cores.Zero()
			cores.Set(core)
		}
		return cores
	})
}

// restrictBriefly moves this thread by briefly forbidding it some of its cores.
func restrictBriefly(choose func(unix.CPUSet) unix.CPUSet) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	if chosen := choose(allowed); unix.SchedSetaffinity(0, &chosen) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // it was allowed a moment ago
	}
}

func awayFrom(core int) bool {
	here, ok := raw.Core()
	return ok && here != core
}

// nthCore returns the n-th of the cores that this thread may use, wrapping around after the last.
func nthCore(n int) int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return 0
	}
	core := -1
	for n %= allowed.Count(); n >= 0; {
		core++
		if allowed.IsSet(core) {
			n--
		}
	}
	return core
}
