package bml

import "github.com/gorun-hpc/mpi/btl"

// A cpuSet stands for the CPUs that a process may use. Two with the same first CPU count as one.
type cpuSet struct {
	First int `json:"first"`
	Count int `json:"n"`
}

// A host is what the ranks' cards say of one.
type host struct {
	ranks, cpus int
	// sizes and users have, by its first CPU, the size of each cpuSet and the number of its ranks.
	sizes, users map[int]int
}

// A place is a rank's host, and its number among the ranks that have the same CPUs there.
type place struct {
	*host
	seat int
}

func (n *Node) placeOf(rank btl.PeerID) place {
	if n.places == nil {
		n.places = readPlaces(n.rankCards)
	}
	return n.places[rank]
}

func (n *Node) seating() (seat, perCore int) {
	if int(n.Self) >= len(n.rankCards) {
		return 0, 1
	}
	p := n.placeOf(n.Self)
	return p.seat, max(p.ranks/max(p.cpus, 1), 1)
}

// A Layout says how some of the job's ranks lie. It is the same on every rank.
type Layout struct {
	// Runs counts the stretches of consecutive ranks that share a host.
	Runs int
	// Crowded says that one of the hosts has more of the job's ranks than CPUs for them.
	Crowded bool
}

// Layout returns that of the given ranks, in their order.
func (n *Node) Layout(ranks []btl.PeerID) (l Layout) {
	var previous *host
	for _, rank := range ranks {
		if h := n.placeOf(rank).host; h != previous {
			l.Runs++
			l.Crowded = l.Crowded || h.ranks > h.cpus
			previous = h
		}
	}
	return l
}

func readPlaces(cards [][]byte) []place {
	places, named := make([]place, len(cards)), map[string]*host{}
	for i, b := range cards {
		c, _ := parseCard(b) // connecting reports a bad card
		h := named[c.Host]
		if h == nil {
			h = &host{sizes: map[int]int{}, users: map[int]int{}}
			named[c.Host] = h
		}
		more := max(c.CPUs.Count-h.sizes[c.CPUs.First], 0)
		h.sizes[c.CPUs.First] += more
		places[i] = place{h, h.users[c.CPUs.First]}
		h.users[c.CPUs.First]++
		h.ranks, h.cpus = h.ranks+1, h.cpus+more
	}
	return places
}
