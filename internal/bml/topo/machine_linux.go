package topo

import (
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

var nodesOf = shm.NodesOf

// CPUs returns those that the process may run on, or nil if they are unknown.
func CPUs() (cpus []int) {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // the set stays empty
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
