package directory

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

// A Place says where a rank runs.
type Place struct {
	Host string
	// Neighbourhood is that of optional.MemorySharer, or empty if no transport has one.
	Neighbourhood string
	// FirstCPU and CPUs summarise the CPUs that the rank may use. Two sets with the same first CPU are taken to be the
	// same.
	FirstCPU, CPUs int
}

// A Layout is what all ranks' places come to: three columns, each with a 32-bit number for every rank. It is read where
// it lies, which may be in shared memory.
type Layout []byte

const (
	hostColumn = iota
	neighbourhoodColumn
	crowdingColumn
	columns

	cellSize = 4
)

var le = binary.LittleEndian

// NewLayout returns the layout of ranks in the given places.
func NewLayout(places []Place) Layout {
	type host struct {
		first, ranks, cpus int
		// sets has the size of each set of CPUs, by its first.
		sets map[int]int
		// neighbourhoods has the first rank of each.
		neighbourhoods map[string]int
	}
	l, hosts := make(Layout, columns*cellSize*len(places)), map[string]*host{}
	for rank, p := range places {
		h := hosts[p.Host]
		if h == nil {
			h = &host{first: rank, sets: map[int]int{}, neighbourhoods: map[string]int{}}
			hosts[p.Host] = h
		}
		more := max(p.CPUs-h.sets[p.FirstCPU], 0)
		h.sets[p.FirstCPU] += more
		h.ranks, h.cpus = h.ranks+1, h.cpus+more
		if _, known := h.neighbourhoods[p.Neighbourhood]; !known || p.Neighbourhood == "" {
			h.neighbourhoods[p.Neighbourhood] = rank
		}
		le.PutUint32(l.cell(hostColumn, rank), uint32(h.first))
		le.PutUint32(l.cell(neighbourhoodColumn, rank), uint32(h.neighbourhoods[p.Neighbourhood]))
	}
	for rank, p := range places {
		h := hosts[p.Host]
		le.PutUint32(l.cell(crowdingColumn, rank), uint32((h.ranks-1)/max(h.cpus, 1)+1))
	}
	return l
}

func (l Layout) cell(column, rank int) []byte { return l[(column*l.Ranks()+rank)*cellSize:] }

// Ranks returns the job's size.
func (l Layout) Ranks() int { return len(l) / (columns * cellSize) }

// Host returns the first rank on a rank's host.
func (l Layout) Host(rank btl.PeerID) btl.PeerID {
	return btl.PeerID(le.Uint32(l.cell(hostColumn, int(rank))))
}

// Neighbourhood returns the first of the ranks that can map a rank's memory, itself included.
func (l Layout) Neighbourhood(rank btl.PeerID) btl.PeerID {
	return btl.PeerID(le.Uint32(l.cell(neighbourhoodColumn, int(rank))))
}

// RanksPerCPU returns how many ranks take turns on each CPU of a rank's host, rounded up.
func (l Layout) RanksPerCPU(rank btl.PeerID) int {
	return int(le.Uint32(l.cell(crowdingColumn, int(rank))))
}

// Pack returns the layout in little room. The cells' differences repeat under any regular placement.
func (l Layout) Pack() []byte {
	differences := slices.Clone(l)
	for at := cellSize; at < len(l); at += cellSize {
		le.PutUint32(differences[at:], le.Uint32(l[at:])-le.Uint32(l[at-cellSize:]))
	}
	return Compress(differences)
}

// UnpackLayout undoes Pack, for a job of the given size.
func UnpackLayout(packed []byte, ranks int) (Layout, error) {
	l, err := Expand(packed)
	if err != nil {
		return nil, fmt.Errorf("the job's layout: %w", err)
	}
	if len(l) != columns*cellSize*ranks {
		return nil, fmt.Errorf("the job's layout has %d bytes for %d ranks", len(l), ranks)
	}
	for at := cellSize; at < len(l); at += cellSize {
		le.PutUint32(l[at:], le.Uint32(l[at:])+le.Uint32(l[at-cellSize:]))
	}
	return slices.Clone(l), nil // without the room that grew while it was read
}
