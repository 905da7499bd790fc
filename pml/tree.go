package pml

import (
	"encoding/binary"
	"slices"
	"sort"
)

// A RankSet is a set of ranks, kept as ascending ranges that do not touch. The ranks of a dead host take one.
type RankSet []RankRange

// A RankRange has the ranks from First up to, but without, End.
type RankRange struct{ First, End int32 }

// Add puts one rank in the set.
func (s *RankSet) Add(rank int) { s.add(RankRange{int32(rank), int32(rank) + 1}) }

// Merge puts all ranks of another set in this one.
func (s *RankSet) Merge(other RankSet) {
	for _, r := range other {
		s.add(r)
	}
}

func (s *RankSet) add(r RankRange) {
	ranges := *s
	i := sort.Search(len(ranges), func(i int) bool { return ranges[i].End >= r.First })
	j := i
	for ; j < len(ranges) && ranges[j].First <= r.End; j++ {
		r = RankRange{min(r.First, ranges[j].First), max(r.End, ranges[j].End)}
	}
	*s = slices.Replace(ranges, i, j, r)
}

// Has reports whether a rank is in the set.
func (s RankSet) Has(rank int) bool { return s.firstOutside(rank) != rank }

// Len returns the number of ranks in the set.
func (s RankSet) Len() (n int) {
	for _, r := range s {
		n += int(r.End - r.First)
	}
	return n
}

// firstOutside returns the lowest rank that is at least from, and not in the set.
func (s RankSet) firstOutside(from int) int {
	if i := sort.Search(len(s), func(i int) bool { return int(s[i].End) > from }); i < len(s) && int(s[i].First) <= from {
		return int(s[i].End)
	}
	return from
}

// Append appends the set's wire format to b.
func (s RankSet) Append(b []byte) []byte {
	for _, r := range s {
		b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, uint32(r.First)), uint32(r.End))
	}
	return b
}

// ParseRankSet reads what Append has written, for a communicator of the given size.
func ParseRankSet(b []byte, size int) (s RankSet, err error) {
	if len(b)%8 != 0 {
		return nil, malformed("set of ranks", b)
	}
	for pair := range slices.Chunk(b, 8) {
		r := RankRange{int32(binary.LittleEndian.Uint32(pair)), int32(binary.LittleEndian.Uint32(pair[4:]))}
		if r.First < 0 || r.First >= r.End || int(r.End) > size {
			return nil, malformed("set of ranks", b)
		}
		s.add(r)
	}
	return s, nil
}

// Neighbours places a rank in the tree over those of size ranks that are not gone. It returns the rank's children and,
// last of all, its parent, which is the only one with a lower rank. The root has none.
//
// Each aligned block of 2^k ranks is led by its lowest rank that is not gone, and the leader of its upper half is a child
// of the leader of its lower half. So a rank has at most one neighbour for each k, however many are gone, and keeps each
// until that one goes. An edge determines the block that the child stands for, even if its ends differ on who is gone.
func Neighbours(rank, size int, gone RankSet) (neighbours []int) {
	for half := 1; half < size; half *= 2 {
		other := rank&^(half-1) ^ half
		if leader := gone.firstOutside(other); leader < min(other+half, size) {
			neighbours = append(neighbours, leader)
			if leader < rank {
				break
			}
		}
	}
	return neighbours
}
