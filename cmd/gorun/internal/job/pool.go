package job

import (
	"cmp"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/allocation"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
)

// A hostPool is a list of hosts and the apps that share it.
type hostPool struct {
	entries []hostfile.Host
	apps    []int
	// allocation is where the entries came from, or nil.
	allocation *allocation.Allocation
}

// makePools gives each app its own hosts, or else those of the first.
func (l *layout) makePools(self allocation.Process) error {
	for i, a := range l.apps {
		if a.hosts == nil && i > 0 {
			l.pools[0].apps = append(l.pools[0].apps, i)
			continue
		}
		p := &hostPool{entries: slices.Clone(a.hosts), apps: []int{i}}
		if a.hosts == nil {
			if err := p.allocate(self, l.info); err != nil {
				return err
			}
		}
		l.pools = append(l.pools, p)
	}
	return nil
}

// allocate finds hosts for a pool that was given none. With onlyAsking no job is to start on them.
func (p *hostPool) allocate(self allocation.Process, onlyAsking bool) (err error) {
	p.allocation, err = allocation.Find(self)
	if p.allocation == nil {
		p.entries = []hostfile.Host{{Name: localhost}}
		return err
	}
	p.entries = slices.Clone(p.allocation.Hosts)
	if onlyAsking {
		return nil
	}
	return p.allocation.CheckAlone(self)
}

// findHosts makes a host for each machine in the pools, and gives all its entries the first of its names.
func (l *layout) findHosts(id *identity) error {
	var listed []hostfile.Host
	index := map[string]int{}
	for _, p := range l.pools {
		for _, entry := range p.entries {
			if i, known := index[entry.Key()]; !known {
				index[entry.Key()], listed = len(listed), append(listed, entry)
			} else if err := listed[i].Adopt(entry); err != nil {
				return err
			}
		}
	}
	machines := make([]*host, len(listed))
	var own *host
	for i, where := range id.locate(listed) {
		machines[i] = &host{Host: listed[i], local: where != elsewhere}
		if where == here {
			own = cmp.Or(own, machines[i])
			machines[i] = own
			if err := own.Adopt(listed[i]); err != nil {
				return err
			}
		}
	}
	for _, p := range l.pools {
		for i, entry := range p.entries {
			p.entries[i].Name = machines[index[entry.Key()]].Name
		}
		p.trim(l.wanted(p), l.perHost)
		for _, entry := range p.entries {
			if h := machines[index[entry.Key()]]; l.byKey[entry.Key()] == nil {
				l.hosts, l.byKey[entry.Key()] = append(l.hosts, h), h
			}
		}
	}
	return nil
}

// trim applies -N, and drops the hosts that none of n ranks can reach. Either number is 0 if it was not given.
func (p *hostPool) trim(n, perHost int) {
	if perHost > 0 {
		p.entries = hostfile.Merge(p.entries)
		for i := range p.entries {
			p.entries[i].Slots = perHost
		}
	}
	kept := map[string]bool{}
	p.entries = slices.DeleteFunc(p.entries, func(entry hostfile.Host) bool {
		if n == 0 || len(kept) < n {
			kept[entry.Key()] = true
		}
		return !kept[entry.Key()]
	})
}

// wanted returns the number of ranks in a pool, or 0 for one per slot.
func (l *layout) wanted(p *hostPool) int {
	if first := l.apps[p.apps[0]]; len(p.apps) == 1 && (len(l.apps) == 1 || first.hosts != nil) {
		if p.allocation != nil && l.perHost == 0 {
			return cmp.Or(first.n, p.allocation.Ranks)
		}
		return first.n
	}
	n := 0
	for _, i := range p.apps {
		n += max(l.apps[i].n, 1)
	}
	return n
}

// warnOfMismatch speaks up if a pool's n ranks crowd its allocation, or leave part of it idle unasked.
func (l *layout) warnOfMismatch(p *hostPool, n int) {
	if p.allocation == nil {
		return
	}
	switch a, slots := p.allocation, p.allocation.Slots(); {
	case slots > 0 && n > max(slots, a.CPUs) && !l.oversubscribe:
		warn("the job has %d ranks, but the allocation in %s has room for %d", n, a.Source, max(slots, a.CPUs))
	case n < slots && n == a.Ranks && len(l.apps) == 1 && l.apps[0].n == 0 && l.perHost == 0:
		warn("SLURM_NTASKS=%d leaves %d slots of the allocation idle; it may be inherited from another job, and -n overrides it", n, slots-n)
	}
}
