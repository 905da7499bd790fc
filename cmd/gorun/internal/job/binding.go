package job

import "github.com/gorun-hpc/mpi/cmd/internal/proto"

func (o *options) binding() proto.Binding { return o.bind }

// slotsIn returns the slots of a host that is listed without a number.
func (o *options) slotsIn(room proto.Room) int {
	if o.cpusPerRank == 0 {
		return room.CPUs
	}
	return max(room.Cores/o.cpusPerRank, 1)
}
