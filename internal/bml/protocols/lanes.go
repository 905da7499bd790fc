package protocols

import (
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// carries has the bytes a second that one transfer can expect over each distance. They are rough, and so matter only for
// a lane that is twice as fast.
var carries = [...]float64{btl.Near: math.Inf(1), btl.SameRoot: 16e9, btl.SameNode: 12e9, btl.OtherNode: 6e9}

// nearLanes leaves out the lanes whose way to the memory, at either end, carries less than half of what the best lane
// delivers. Those would add little, and take the links between sockets and a device from the ranks that are near them.
// Whether a lane is too slow in itself is for the transport to say, which measures it.
func nearLanes(lanes []optional.Lane, m Memory) optional.LaneSet {
	way := func(lane optional.Lane) float64 {
		return min(carries[m.Local.To(lane.Local)], carries[m.Remote.To(lane.Remote)])
	}
	best := 0.0
	for _, lane := range lanes {
		best = max(best, min(lane.Bandwidth, way(lane)))
	}
	set := optional.AllLanes
	for i, lane := range lanes {
		if way(lane) < best/2 {
			set &^= 1 << i
		}
	}
	return set
}
