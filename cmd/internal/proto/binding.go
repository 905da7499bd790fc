package proto

import "github.com/gorun-hpc/mpi/internal/sys/proc"

// Room is what a host's CPU set and quota allow. CPUs counts hardware threads.
type Room struct{ CPUs, Cores int }

// OwnRoom returns this host's.
func OwnRoom() Room {
	cpus := proc.CPUs()
	if cores, err := proc.Cores(); err == nil {
		return Room{CPUs: cpus, Cores: min(cpus, len(cores))}
	}
	return Room{CPUs: cpus, Cores: cpus}
}

// A Binding says which CPUs each rank may use.
type Binding uint8

// The bindings are the values of --bind-to.
const (
	BindShare Binding = iota
	BindCore
	BindNone
)
