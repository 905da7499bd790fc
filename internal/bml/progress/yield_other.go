//go:build !linux

package progress

import "runtime"

// yieldCPU lets other goroutines run, which is the nearest portable thing to giving up the CPU.
func yieldCPU() { runtime.Gosched() }

// involuntarySwitches has no count for one thread to go by here.
func involuntarySwitches() int64 { return 0 }
