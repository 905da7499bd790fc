package optional

import (
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

// A DeviceLister is a module whose lanes run through devices of this host.
type DeviceLister interface {
	// Devices returns their names under /sys/class, such as net/eth0, the same each time.
	Devices() []string
}

// A Lane is one of the paths between two processes.
type Lane struct {
	// Name is for people, such as eth0.
	Name string
	// Local and Remote are the places of the lane's two devices among the Devices of this module and of the peer's,
	// or NoDevice.
	Local, Remote int
	// Bandwidth is in bytes a second. It and Latency are zero if they are unknown.
	Bandwidth float64
	Latency   time.Duration
}

// NoDevice stands for a device that is unknown, or that a lane does without.
const NoDevice = -1

// A LaneLister is an endpoint that knows its lanes.
type LaneLister interface {
	// Lanes returns them in a slice that stays unchanged. It is cheap, and returns the same version until a lane
	// comes or goes, or its bandwidth has changed by a factor of two or so.
	Lanes() (lanes []Lane, version uint64)
}

// A LaneSet has bit i set for an endpoint's lane i.
type LaneSet uint32

// AllLanes leaves out none.
const AllLanes = ^LaneSet(0)

// A Striper is a LaneLister that spreads bulk data over those of its lanes that are fast enough to help.
type Striper interface {
	// SendStriped is btl.PieceSender's SendPiece, which keeps to the given lanes if it can use any of them.
	SendStriped(on LaneSet, tag btl.Tag, id, offset uint64, data []byte) int
}

// A Describer is a module that has more to say of itself than its Caps do.
type Describer interface {
	// Describe returns lines for gorun --info.
	Describe() []string
}
