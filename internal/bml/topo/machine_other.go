//go:build !linux

package topo

// nodesOf is never called without sysfs, where a machine has no nodes.
var nodesOf func([]byte) [3]int32

// CPUs returns nil: those that the process may run on are unknown.
func CPUs() []int { return nil }
