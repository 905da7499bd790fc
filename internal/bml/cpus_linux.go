package bml

import "golang.org/x/sys/unix"

func firstCPU() (first int) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) == nil && allowed.Count() > 0 {
		for !allowed.IsSet(first) {
			first++
		}
	}
	return first
}
