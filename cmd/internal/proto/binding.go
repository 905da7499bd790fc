package proto

import (
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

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
type Binding struct {
	To Unit
	// Count is how many cores or hardware threads a rank gets, if To is one of these.
	Count int
	// Report has the agent send Bound before Prepared.
	Report bool
}

// A Unit is a value of --bind-to.
type Unit uint8

// The units.
const (
	BindShare Unit = iota
	BindThread
	BindCore
	BindNode
	BindSocket
	BindNone
)

// Bound describes the CPUs of each of the plan's ranks.
type Bound struct{ Places []string }

func init() { control.Register(Bound{}) }
