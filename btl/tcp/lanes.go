package tcp

import (
	"cmp"
	"slices"

	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// A listing is what an endpoint has last said of its lanes.
type listing struct {
	listed  []optional.Lane
	version uint64
	// stale says that they may have changed since.
	stale bool
}

// Lanes lists the lanes that may be written to. Until there is a connection, that is one of which nothing is known.
func (e *endpoint) Lanes() ([]optional.Lane, uint64) {
	if e.stale || e.listed == nil {
		e.relist()
	}
	return e.listed, e.version
}

func (e *endpoint) relist() {
	e.stale = false
	var room [maxLanes]optional.Lane
	lanes := room[:0]
	for _, c := range e.lanes {
		if c != nil && (c.usable() || c == e.home) {
			c.bit = 1 << len(lanes)
			lanes = append(lanes, c.describe())
		}
	}
	alike := func(a, b optional.Lane) bool {
		return a.Name == b.Name && a.Remote == b.Remote && (a.Latency == 0) == (b.Latency == 0) &&
			a.Bandwidth <= 2*b.Bandwidth && b.Bandwidth <= 2*a.Bandwidth
	}
	if !slices.EqualFunc(lanes, e.listed, alike) {
		e.listed = slices.Clone(lanes)
		e.version++
	}
}

func (c *conn) describe() optional.Lane {
	l := optional.Lane{
		Name: "tcp", Local: c.path.local.place(), Remote: c.path.remote.place(),
		Bandwidth: cmp.Or(c.gauge.rate, c.nominal()),
	}
	if l.Local != optional.NoDevice {
		l.Name = c.m.connector.network.devices[l.Local]
	}
	flow := c.gauge.flow
	if flow.RoundTrip == 0 && c.wire != nil {
		flow, _ = c.wire.Flow()
	}
	l.Latency = flow.RoundTrip / 2
	return l
}

func (e end) place() int {
	if e.device == noDevice {
		return optional.NoDevice
	}
	return int(e.device)
}
