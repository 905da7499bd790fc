package coll

import (
	"slices"
	"sort"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// An extent is the range of addresses of a buffer.
type extent struct{ start, end uint64 }

func extentOf(b []byte) extent { return extent{raw.Address(b), raw.Address(b) + uint64(len(b))} }

func (e extent) overlaps(other extent) bool { return max(e.start, other.start) < min(e.end, other.end) }

// extents is a set of addresses, as ascending runs that do not meet.
type extents []run

type run struct {
	extent
	// offset is set by pack.
	offset int
}

// reaching returns the index of the first run that ends at an address or later.
func (set extents) reaching(address uint64) int {
	return sort.Search(len(set), func(i int) bool { return set[i].end >= address })
}

func (set *extents) add(e extent) {
	first := set.reaching(e.start)
	end := first
	for runs := *set; end < len(runs) && runs[end].start <= e.end; end++ {
		e = extent{min(e.start, runs[end].start), max(e.end, runs[end].end)}
	}
	*set = slices.Replace(*set, first, end, run{extent: e})
}

func (set extents) covers(e extent) bool {
	i := set.reaching(e.end)
	return i < len(set) && set[i].start <= e.start
}

func (set extents) overlaps(e extent) bool {
	i := set.reaching(e.start + 1)
	return i < len(set) && set[i].overlaps(e)
}

// pack lays the runs out one after another, each as aligned as its address, and returns the size of that.
func (set extents) pack() (size int) {
	for i := range set {
		set[i].offset = (size+15)&^15 + int(set[i].start%16)
		size = set[i].offset + int(set[i].end-set[i].start)
	}
	return size
}

// offsetOf returns where pack has put an extent that the set covers.
func (set extents) offsetOf(e extent) int {
	r := set[set.reaching(e.end)]
	return r.offset + int(e.start-r.start)
}
