package bml

import "github.com/gorun-hpc/mpi/btl"

// A cpuSet stands for the CPUs that a process may use. Two with the same first CPU count as one.
type cpuSet struct {
	First int `json:"first"`
	Count int `json:"n"`
}

// A host is what the ranks' addresses say of one.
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

func (proc *Process) placeOf(rank btl.PeerID) place {
	if proc.places == nil {
		proc.places = readPlaces(proc.rankAddresses)
	}
	return proc.places[rank]
}

func (proc *Process) seating() (seat, perCore int) {
	if int(proc.Self) >= len(proc.rankAddresses) {
		return 0, 1
	}
	p := proc.placeOf(proc.Self)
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
func (proc *Process) Layout(ranks []btl.PeerID) (l Layout) {
	var previous *host
	for _, rank := range ranks {
		if h := proc.placeOf(rank).host; h != previous {
			l.Runs++
			l.Crowded = l.Crowded || h.ranks > h.cpus
			previous = h
		}
	}
	return l
}

func readPlaces(addresses [][]byte) []place {
	places, named := make([]place, len(addresses)), map[string]*host{}
	for i, b := range addresses {
		c, _ := parseAddress(b) // connecting reports a bad address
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
