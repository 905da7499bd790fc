package bml

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func ownCPUs() cpuSet {
	own := cpuSet{Count: runtime.NumCPU()}
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) == nil && allowed.Count() > 0 {
		for !allowed.IsSet(own.First) {
			own.First++
		}
	}
	return own
}
