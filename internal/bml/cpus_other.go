//go:build !linux

package bml

import "runtime"

func ownCPUs() cpuSet { return cpuSet{Count: runtime.NumCPU()} }
