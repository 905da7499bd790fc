package protocols

import (
	"fmt"
	"math"
	"slices"

	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// An Endpoint is the configuration of all endpoints of a transport whose lanes are alike.
type Endpoint struct {
	Transport
	Lanes  []optional.Lane
	tables []*Table
}

// Table returns the table for some memory, the same one each time.
func (e *Endpoint) Table(m Memory) *Table {
	for _, t := range e.tables {
		if t.Memory == m {
			return t
		}
	}
	t := newTable(e, m)
	// A peer chooses the distances in its messages, and must not be able to fill the memory with tables.
	const maxTables = 256
	if len(e.tables) < maxTables {
		e.tables = append(e.tables, t)
	}
	return t
}

// Endpoints holds the configurations of one transport's endpoints.
type Endpoints struct {
	Transport
	byLanes map[string]*Endpoint
}

// With returns the configuration of an endpoint with the given lanes.
func (all *Endpoints) With(lanes []optional.Lane) *Endpoint {
	// No two measurements agree, so only what a table depends on counts, and that roughly.
	lanes = slices.Clone(lanes)
	for i := range lanes {
		lanes[i].Latency, lanes[i].Bandwidth = 0, math.Exp2(math.Round(2*math.Log2(lanes[i].Bandwidth))/2)
	}
	name := fmt.Sprint(lanes)
	if all.byLanes[name] == nil {
		// Speeds change for as long as a job runs. An endpoint keeps a configuration that is forgotten here.
		const maxEndpoints = 256
		if all.byLanes == nil || len(all.byLanes) == maxEndpoints {
			all.byLanes = map[string]*Endpoint{}
		}
		all.byLanes[name] = &Endpoint{Transport: all.Transport, Lanes: lanes}
	}
	return all.byLanes[name]
}
