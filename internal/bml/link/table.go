package link

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
)

// configuration is what a link's tables depend on.
type configuration struct {
	// lister is nil unless the endpoint knows its lanes.
	lister optional.LaneLister
	// current is nil until the first table is wanted, and is that of the lanes of this version.
	current *protocols.Endpoint
	version uint64
}

// Table returns the protocols for some memory, on the lanes that the peer has now.
func (l *Link) Table(m protocols.Memory) *protocols.Table {
	var lanes []optional.Lane
	var version uint64
	if l.lister != nil {
		lanes, version = l.lister.Lanes()
	}
	if l.current == nil || version != l.version {
		l.current, l.version = l.set.Endpoints.With(lanes), version
	}
	return l.current.Table(m)
}

// BaseTable returns the protocols as far as they depend on neither memory nor lanes, which can be costly to list.
func (l *Link) BaseTable() *protocols.Table {
	return l.set.Endpoints.With(nil).Table(protocols.Memory{})
}

// Distances returns those from a buffer to this end's devices, or zero where they could not change the choice of lanes.
func (l *Link) Distances(buf []byte) btl.Distances {
	if l.striper == nil || len(buf) <= l.max {
		return 0
	}
	return l.set.Devices.FromBuffer(buf)
}

// lanesFor returns the lanes for a transfer. It is asked again for each piece, since they may have changed.
func (l *Link) lanesFor(t *Transfer) optional.LaneSet {
	if t.from|t.To == 0 {
		return optional.AllLanes
	}
	return l.Table(protocols.Memory{Local: t.from, Remote: t.To}).Lanes
}
