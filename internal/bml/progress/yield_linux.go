package progress

import "golang.org/x/sys/unix"

// yieldCPU lets another thread have this CPU.
func yieldCPU() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// involuntarySwitches counts the times that this thread lost its CPU while it could have run, by a yield or otherwise.
func involuntarySwitches() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_THREAD, &usage) // fails only for bad arguments
	return int64(usage.Nivcsw)                     //nolint:unconvert // it has 32 bits on some platforms
}
