package coll

import (
	"slices"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
)

// A layout says how a group's members are spread over hosts. The hosts are numbered in the order of their first ranks.
//
// Usually each host has a block of consecutive ranks, and then a layout has no table of its own for the ranks.
type layout struct {
	// order lists the ranks host by host, and starts has each host's place in that, and then the length.
	order, starts []int32
	// scattered maps ranks to hosts. It is nil if the hosts have blocks.
	scattered []int32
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

// numbers holds 0, 1, 2 and so on, for all layouts. An element never changes.
var numbers struct {
	sync.Mutex
	table []int32
}

// upTo returns the numbers below n, which must not be changed.
func upTo(n int) []int32 {
	numbers.Lock()
	defer numbers.Unlock()
	numbers.table = slices.Grow(numbers.table, max(n-len(numbers.table), 0))
	for i := len(numbers.table); i < n; i++ {
		numbers.table = append(numbers.table, int32(i))
	}
	return numbers.table[:n:n]
}

// newLayout puts on one host the ranks for which place is the same.
func newLayout(size, self int, place func(rank int) btl.PeerID) *layout {
	l := &layout{starts: []int32{0}}
	var hosts hostNumbers
	for rank := range size {
		host := hosts.of(place(rank))
		if int(host) == l.hosts() {
			l.starts = append(l.starts, 0)
		}
		if l.scattered == nil && int(host) < l.hosts()-1 {
			l.scattered = make([]int32, 0, size)
			for earlier, count := range l.starts[1:] {
				for range count {
					l.scattered = append(l.scattered, int32(earlier))
				}
			}
		}
		if l.scattered != nil {
			l.scattered = append(l.scattered, host)
		}
		l.starts[host+1]++
	}
	for host := range l.hosts() {
		l.fullest = max(l.fullest, int(l.starts[host+1]))
		l.starts[host+1] += l.starts[host]
	}
	if l.scattered == nil {
		l.order = upTo(size)
		return l.seenBy(self)
	}
	l.order = make([]int32, size)
	next := slices.Clone(l.starts)
	for rank, host := range l.scattered {
		l.order[next[host]] = int32(rank)
		next[host]++
	}
	return l.seenBy(self)
}

// hostNumbers numbers places as they come up.
type hostNumbers struct {
	places  []btl.PeerID
	numbers map[btl.PeerID]int32
	last    int32
}

// of needs no look-up for the place before or for the one after that, which covers ranks in blocks and in turns.
func (h *hostNumbers) of(place btl.PeerID) int32 {
	switch n := int32(len(h.places)); {
	case n == 0:
		h.numbers = map[btl.PeerID]int32{}
	case h.places[h.last] == place:
		return h.last
	case h.places[(h.last+1)%n] == place:
		h.last = (h.last + 1) % n
		return h.last
	}
	var known bool
	if h.last, known = h.numbers[place]; !known {
		h.last = int32(len(h.places))
		h.numbers[place], h.places = h.last, append(h.places, place)
	}
	return h.last
}

// seenBy completes a layout for one of its ranks.
func (l *layout) seenBy(rank int) *layout {
	l.host = l.hostOf(rank)
	l.local = l.ranksOn(l.host)
	l.self = l.index(rank)
	l.levels = interval{0, l.hosts()}.levelsOf(l.host)
	return l
}

func (l *layout) hostOf(rank int) int {
	if l.scattered != nil {
		return int(l.scattered[rank])
	}
	next, _ := slices.BinarySearch(l.starts, int32(rank+1))
	return next - 1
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
	r := rooted{layout: l, root: root, rootHost: l.hostOf(root)}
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

// ShareLayout has g use the layout of a group with the same members and the same Bell.
func (g *Group) ShareLayout(twin *Group) { g.twoLevels = twin.layout() }

// flatLayout returns the layout in which each member is a host of its own.
func (g *Group) flatLayout() *layout {
	if g.oneLevel == nil {
		all := upTo(g.Size() + 1)
		g.oneLevel = (&layout{order: all[:g.Size()], starts: all, fullest: 1}).seenBy(g.Rank)
	}
	return g.oneLevel
}
