package client

import "github.com/gorun-hpc/mpi/internal/offload/wire"

// A Layout divides the start of a region into Logs logs of Size bytes each. Their tails follow, so that whoever maps
// the region has them too.
type Layout struct{ Logs, Size int }

// Bytes returns the size of the region.
func (y Layout) Bytes() int { return y.tail(y.Logs) }

func (y Layout) tail(log int) int {
	return (y.Logs*y.Size+wire.SharedTailSize-1)&-wire.SharedTailSize + log*wire.SharedTailSize
}

// Target returns the target of a log, given that of the first.
func (y Layout) Target(first Target, log int) Target {
	first.Tail.Address += uint64(y.tail(log) - y.tail(0))
	return first
}

// Tail returns a log's tail within a mapping of the region.
func (y Layout) Tail(region []byte, log int) *wire.SharedTail {
	return wire.SharedTailAt(region[y.tail(log):])
}

// Mapping returns a log within a mapping of the region, which starts at base in its owner.
func (y Layout) Mapping(region []byte, base uint64, log int) Mapping {
	return Mapping{y.Tail(region, log), region[log*y.Size:][:y.Size], base + uint64(log*y.Size)}
}
