package bml

import "github.com/gorun-hpc/mpi/btl"

// A cpuSet summarises the CPUs that a process may use. Two sets with the same first CPU are taken to be the same.
type cpuSet struct {
	First int `json:"first"`
	Count int `json:"n"`
}

// A host is one machine of the job, as far as the ranks' addresses describe it.
type host struct {
	ranks, cpus int
	// sizes holds the size of each cpuSet and ranksOn the number of its ranks, both by its first CPU.
	sizes, ranksOn map[int]int
}

// A place is a rank's host, and its index among the ranks that have the same CPUs there.
type place struct {
	*host
	index int
}

func (proc *Process) placeOf(rank btl.PeerID) place {
	if proc.places == nil {
		proc.places = readPlaces(proc.rankAddresses)
	}
	return proc.places[rank]
}

func (proc *Process) placement() (index, perCore int) {
	if int(proc.Self) >= len(proc.rankAddresses) {
		return 0, 1
	}
	p := proc.placeOf(proc.Self)
	return p.index, max(p.ranks/max(p.cpus, 1), 1)
}

// A Layout says how some of the job's ranks are spread over hosts. It is the same on every rank.
type Layout struct {
	// Runs counts the stretches of consecutive ranks that share a host.
	Runs int
	// Crowded says that one of the hosts has more of the job's ranks than CPUs for them.
	Crowded bool
}

// Layout returns the layout of the given ranks, taken in their order.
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
		a, _ := parseAddress(b) // connecting reports a bad address
		h := named[a.Host]
		if h == nil {
			h = &host{sizes: map[int]int{}, ranksOn: map[int]int{}}
			named[a.Host] = h
		}
		more := max(a.CPUs.Count-h.sizes[a.CPUs.First], 0)
		h.sizes[a.CPUs.First] += more
		places[i] = place{h, h.ranksOn[a.CPUs.First]}
		h.ranksOn[a.CPUs.First]++
		h.ranks, h.cpus = h.ranks+1, h.cpus+more
	}
	return places
}
