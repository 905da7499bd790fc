package job

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/allocation"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// A hostPool is a list of hosts and the apps that share it.
type hostPool struct {
	entries []hostfile.Host
	apps    []int
	// allocation is where the entries came from, or nil.
	allocation *allocation.Allocation
}

// makePools gives each app its own hosts, or else those of the first. Apps with the same list share its slots.
func (l *layout) makePools(self allocation.Process) error {
	for i, a := range l.apps {
		shares := func(p *hostPool) bool { return a.hosts == nil || slices.Equal(a.hosts, l.apps[p.apps[0]].hosts) }
		if at := slices.IndexFunc(l.pools, shares); at >= 0 {
			l.pools[at].apps = append(l.pools[at].apps, i)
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

// wanted returns the number of ranks in a pool, or 0 if that depends on its slots.
func (l *layout) wanted(p *hostPool) int {
	n := 0
	for _, i := range p.apps {
		if l.ranksOf(p, i) == 0 {
			return 0
		}
		n += l.ranksOf(p, i)
	}
	return n
}

// ranksOf returns the number of ranks of one of a pool's apps, or 0 for one per slot.
func (l *layout) ranksOf(p *hostPool, i int) int {
	inherits := func(a app) bool { return a.hosts == nil }
	switch a := l.apps[i]; {
	case len(l.apps) == 1 && p.allocation != nil && l.perHost == 0:
		return cmp.Or(a.n, p.allocation.Ranks)
	case len(l.apps) > 1 && (inherits(a) || i == 0 && slices.ContainsFunc(l.apps, inherits)):
		return cmp.Or(a.n, 1)
	default:
		return a.n
	}
}

// countSlots gives each of a pool's entries a number of slots, and returns their sum.
func (l *layout) countSlots(p *hostPool, own func() proto.Room) (slots int, err error) {
	for i := range p.entries {
		entry := &p.entries[i]
		most := cmp.Or(entry.MaxSlots, hostfile.MaxRanks)
		if entry.Slots == 0 {
			entry.Slots = min(l.slotsIn(cmp.Or(l.byKey[entry.Key()].room, own())), most)
		}
		// The ranks of the slots that this host cannot have would crowd the others.
		if l.perHost > most && l.wanted(p) == 0 {
			return 0, fmt.Errorf("-N %d exceeds max_slots=%d of host %s", l.perHost, most, entry.Name)
		}
		slots += entry.Slots
	}
	return slots, nil
}

// checkMaxSlots counts the ranks of all pools, each of which has been placed on its own.
func (l *layout) checkMaxSlots() error {
	for _, p := range l.pools {
		for _, entry := range p.entries {
			if n := len(l.byKey[entry.Key()].ranks); entry.MaxSlots > 0 && n > entry.MaxSlots {
				return fmt.Errorf("host %s would get %d ranks in all: max_slots allows %d", entry.Name, n, entry.MaxSlots)
			}
		}
	}
	return nil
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
