// Package protocols chooses how data moves. There is one [Table] for each configuration: a kind of [Endpoint], and a kind
// of [Memory] behind it. All peers and keys that have a configuration share its table.
package protocols

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// A Protocol is a way to move data.
type Protocol uint8

// The protocols.
const (
	// Auto leaves the choice to the table.
	Auto Protocol = iota
	// Eager is a tagged message that is sent at once, data and all.
	Eager
	// Get has the data read from where it lies, and Put has it written to where it belongs, by the transport's own
	// operation. For an operation of the other name, its target does that.
	Get
	Put
	// Pipeline streams the data in messages.
	Pipeline
	// Short is a put that is copied at once, or a get whose data fits its reply.
	Short
	// Timed is whichever of Get and Pipeline the receiver has found faster.
	Timed
	// Staged moves a device's data piece by piece through a pool of host buffers.
	Staged
)

func (p Protocol) String() string {
	return [...]string{"auto", "eager", "get", "put", "pipeline", "short", "get or pipeline", "staged"}[p]
}

// Forced returns the protocol that the settings demand for every rendezvous, or Auto.
func Forced(values settings.Values) (Protocol, error) {
	for _, p := range []Protocol{Auto, Get, Put, Pipeline} {
		if text := values[settings.Rendezvous]; text == "" || text == p.String() {
			return p, nil
		}
	}
	return Auto, values.Invalid(settings.Rendezvous, "auto, get, put or pipeline")
}

// BySize gives the protocol for each size. Its ranges ascend, and the last has no end.
type BySize []Range

// A Range has the sizes above those of the range before it, up to Max bytes.
type Range struct {
	Max      int
	Protocol Protocol
}

// For returns the protocol for a size.
func (b BySize) For(size int) Protocol {
	i := 0
	for size > b[i].Max {
		i++
	}
	return b[i].Protocol
}

// tabulate returns the values of choose, which may change only after the given sizes.
func tabulate(choose func(size int) Protocol, ends ...int) (b BySize) {
	for _, end := range slices.Sorted(slices.Values(append(ends, math.MaxInt))) {
		switch p := choose(end); {
		case end < 0:
		case len(b) > 0 && b[len(b)-1].Protocol == p:
			b[len(b)-1].Max = end
		default:
			b = append(b, Range{end, p})
		}
	}
	return b
}

// String returns a list such as "eager to 32740, pipeline".
func (b BySize) String() string {
	var parts []string
	for _, r := range b[:len(b)-1] {
		parts = append(parts, fmt.Sprintf("%v to %d", r.Protocol, r.Max))
	}
	return strings.Join(append(parts, b[len(b)-1].Protocol.String()), ", ")
}
