package btl

import (
	"math/bits"
	"strings"
)

// A Distance says how far some memory is from a network device of its host.
type Distance uint8

// The distances, from the shortest.
const (
	// Near is host memory on the device's NUMA node, or a device's memory behind the same PCI switch.
	// What cannot be placed counts as near.
	Near Distance = iota
	// SameRoot is a device's memory under the same PCI host bridge.
	SameRoot
	// SameNode is a device's memory under another host bridge of the NUMA node.
	SameNode
	// OtherNode is memory on another NUMA node.
	OtherNode
)

// String returns "near", "same root", "same node" or "other node".
func (d Distance) String() string {
	return [...]string{"near", "same root", "same node", "other node"}[d&3]
}

// Distances holds the distance from some memory to each of the first 32 devices of a transport.
// Its zero value has all of them near.
type Distances uint64

// To returns the distance to a device. It is Near for one that has no place in d.
func (d Distances) To(device int) Distance {
	if device < 0 {
		return Near
	}
	return Distance(d >> (2 * device) & 3)
}

// With returns d with the distance to a device changed.
func (d Distances) With(device int, to Distance) Distances {
	return d&^(3<<(2*device)) | Distances(to&3)<<(2*device)
}

// String lists the distances, up to the last device that is not near.
func (d Distances) String() string {
	var all []string
	for device := range max(1, (bits.Len64(uint64(d))+1)/2) {
		all = append(all, d.To(device).String())
	}
	return "[" + strings.Join(all, ", ") + "]"
}
