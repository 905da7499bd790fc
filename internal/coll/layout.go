package coll

import (
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

// A layout says how a group's members are spread over hosts. The hosts are numbered in the order of their first ranks.
type layout struct {
	// hostOf maps ranks to hosts. order lists the ranks host by host, and starts has each host's place in that, and then
	// the length.
	hostOf, order, starts []int32
	// fullest is the most members that any host has.
	fullest int

	// host is this member's, local the ranks there, and self this member's index among them.
	host, self int
	local      []int32
	// levels are those above host in the tree of hosts.
	levels []level

	// These are worked out on first use.
	inRankOrder, inAnyOrder *merging
	halving                 *halving
}

// newLayout puts on one host the ranks for which place is the same.
func newLayout(size, self int, place func(rank int) btl.PeerID) *layout {
	l := &layout{hostOf: make([]int32, size), order: make([]int32, size), starts: []int32{0}}
	numbers := map[btl.PeerID]int32{}
	for rank := range size {
		host, known := numbers[place(rank)]
		if !known {
			host = int32(len(numbers))
			numbers[place(rank)], l.starts = host, append(l.starts, 0)
		}
		l.hostOf[rank] = host
		l.starts[host+1]++
	}
	for host := range l.hosts() {
		l.fullest = max(l.fullest, int(l.starts[host+1]))
		l.starts[host+1] += l.starts[host]
	}
	next := slices.Clone(l.starts)
	for rank, host := range l.hostOf {
		l.order[next[host]] = int32(rank)
		next[host]++
	}
	l.host = int(l.hostOf[self])
	l.local = l.ranksOn(l.host)
	l.self = l.index(self)
	l.levels = interval{0, l.hosts()}.levelsOf(l.host)
	return l
}

func (l *layout) hosts() int { return len(l.starts) - 1 }

// places returns where the ranks of some hosts lie in order.
func (l *layout) places(hosts interval) interval {
	return interval{int(l.starts[hosts.first]), int(l.starts[hosts.end])}
}

func (l *layout) ranksOn(host int) []int32 { return l.order[l.starts[host]:l.starts[host+1]] }

// members returns the places of all this host's members.
func (l *layout) members() interval { return interval{0, len(l.local)} }

// index returns a rank's place among those of this host.
func (l *layout) index(rank int) int {
	i, _ := slices.BinarySearch(l.local, int32(rank))
	return i
}

// A rooted is a layout with a leader for each host: its first rank, or on the root's host the root. A collective without
// a root takes rank 0.
type rooted struct {
	*layout
	root, rootHost int
	// lead is the index of this host's leader among its ranks.
	lead int
}

func (l *layout) rootedAt(root int) rooted {
	r := rooted{layout: l, root: root, rootHost: int(l.hostOf[root])}
	if r.rootHost == l.host {
		r.lead = l.index(root)
	}
	return r
}

// leads reports whether this member is a leader.
func (r *rooted) leads() bool { return r.self == r.lead }

// leader returns the rank that leads a host.
func (r *rooted) leader(host int) int {
	if host == r.rootHost {
		return r.root
	}
	return int(r.order[r.starts[host]])
}

// headOf returns the rank that stands for a node of the tree of hosts.
func (r *rooted) headOf(hosts interval) int { return r.leader(hosts.head(r.rootHost)) }

// family returns the levels at which this host has a child, the lowest first, and the rank of its parent, or -1.
func (r *rooted) family() (children []level, parent int) {
	n := headed(r.levels, r.host, r.rootHost)
	if n == len(r.levels) {
		return r.levels, -1
	}
	return r.levels[:n], r.headOf(r.levels[n].whole())
}

// layout returns the group's layout on its hosts.
func (g *Group) layout() *layout {
	switch {
	case g.twoLevels != nil:
	case g.Bell == nil || g.Size() == 1:
		g.twoLevels = g.flatLayout()
	default:
		g.twoLevels = newLayout(g.Size(), g.Rank, func(rank int) btl.PeerID { return g.Process.Neighbourhood(g.Members[rank]) })
	}
	return g.twoLevels
}

// flatLayout returns the layout in which each member is a host of its own.
func (g *Group) flatLayout() *layout {
	if g.oneLevel == nil {
		g.oneLevel = newLayout(g.Size(), g.Rank, func(rank int) btl.PeerID { return btl.PeerID(rank) })
	}
	return g.oneLevel
}
