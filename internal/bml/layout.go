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
	// sets has the size of each cpuSet, by its first CPU.
	sets map[int]int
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
	if n.hostOf == nil {
		n.hostOf = readHosts(n.rankCards)
	}
	var previous *host
	for _, rank := range ranks {
		if h := n.hostOf[rank]; h != previous {
			l.Runs++
			l.Crowded = l.Crowded || h.ranks > h.cpus
			previous = h
		}
	}
	return l
}

// readHosts returns the host of each card.
func readHosts(cards [][]byte) []*host {
	hostOf, named := make([]*host, len(cards)), map[string]*host{}
	for i, b := range cards {
		c, _ := parseCard(b) // connecting reports a bad card
		h := named[c.Host]
		if h == nil {
			h = &host{sets: map[int]int{}}
			named[c.Host] = h
		}
		more := max(c.CPUs.Count-h.sets[c.CPUs.First], 0)
		h.sets[c.CPUs.First] += more
		h.ranks, h.cpus, hostOf[i] = h.ranks+1, h.cpus+more, h
	}
	return hostOf
}
