package bml

import (
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
)

// A cpuSet summarises the CPUs that a process may use. Two sets with the same first CPU are taken to be the same.
type cpuSet struct {
	First int `json:"first"`
	Count int `json:"n"`
}

// A host is one machine of the job, as far as the ranks' addresses describe it.
type host struct {
	ranks, cpus int
	// sizes holds the size of each cpuSet, by its first CPU.
	sizes map[int]int
}

func (proc *Process) hostOf(rank btl.PeerID) *host {
	if proc.hosts == nil {
		proc.readHosts()
	}
	return proc.hosts[rank]
}

// SharesHost reports whether a rank is on the host of this one. Unlike OnHost, it is cheap enough to ask of every rank.
func (proc *Process) SharesHost(rank btl.PeerID) bool {
	return proc.hostOf(rank) == proc.hostOf(proc.Self)
}

// ranksPerCPU returns how many ranks take turns on each CPU, rounded up. A rank's own CPU set does not tell, because
// a rank that its launcher has bound sees one CPU but may have it to itself. A worker counts itself among the ranks.
func (proc *Process) ranksPerCPU() int {
	switch {
	case proc.InProcess:
		return 2 // goroutines take turns on the Ps, whatever the CPUs
	case !proc.isRank(proc.Self):
		return 1 + proc.LocalRanks/runtime.NumCPU()
	case int(proc.Self) >= len(proc.rankAddresses), proc.LocalRanks <= runtime.NumCPU():
		return 1
	}
	h := proc.hostOf(proc.Self)
	return (h.ranks-1)/max(h.cpus, 1) + 1
}

// Crowded reports whether this rank or worker has to take turns on its CPU with ranks that are processes.
func (proc *Process) Crowded() bool { return !proc.InProcess && proc.ranksPerCPU() > 1 }

// Neighbourhood returns the first of the ranks that can map a rank's memory, itself included. Every rank gets the same
// answer.
func (proc *Process) Neighbourhood(rank btl.PeerID) btl.PeerID {
	if proc.hosts == nil {
		proc.readHosts()
	}
	return proc.neighbourhoods[rank]
}

func (proc *Process) readHosts() {
	addresses := proc.rankAddresses
	proc.hosts, proc.neighbourhoods = make([]*host, len(addresses)), make([]btl.PeerID, len(addresses))
	named, firsts := map[string]*host{}, map[[2]string]btl.PeerID{}
	for i, b := range addresses {
		a, _ := parseAddress(b) // connecting reports a bad address
		h := named[a.Host]
		if h == nil {
			h = &host{sizes: map[int]int{}}
			named[a.Host] = h
		}
		more := max(a.CPUs.Count-h.sizes[a.CPUs.First], 0)
		h.sizes[a.CPUs.First] += more
		proc.hosts[i] = h
		h.ranks, h.cpus = h.ranks+1, h.cpus+more

		place := [2]string{a.Host, a.Neighbourhood}
		if _, known := firsts[place]; !known || a.Neighbourhood == "" {
			firsts[place] = btl.PeerID(i)
		}
		proc.neighbourhoods[i] = firsts[place]
	}
}
