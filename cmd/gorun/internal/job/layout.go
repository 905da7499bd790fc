package job

import (
	"bufio"
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/allocation"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/trace"
)

const localhost = "localhost"

// A host is one machine of the job.
type host struct {
	hostfile.Host
	local bool
	// room is zero until it is known.
	room  proto.Room
	ranks []proto.Rank

	agent *dial.Agent
	// index numbers the host among those that have ranks.
	index int
	// worker is where its DPU worker runs, as in its plan.
	worker string
	// hasWorker says that the plan calls for one outside the ranks.
	hasWorker bool
	// forDPU is the path of the program that was built for its godpu.
	forDPU string
	// ahead is how far its clock is ahead of gorun's, in a job that is traced.
	ahead int64
	// done says that the agent has finished or been lost.
	done bool
	// warned says that a warning about it has been printed.
	warned bool
}

// A hostPool is a list of hosts and the apps that share it.
type hostPool struct {
	entries []hostfile.Host
	apps    []int
}

// A layout decides where ranks run.
type layout struct {
	*options
	pools []*hostPool
	// hosts holds every host that may get a rank, and byKey the same by hostfile.Host.Key.
	hosts []*host
	byKey map[string]*host
	// slurm is nil outside a Slurm allocation.
	slurm *allocation.SlurmJob
	// inspected is nil unless the job is traced or profiled.
	inspected *trace.Files
}

func newLayout(o *options) (*layout, error) {
	l := &layout{options: o, byKey: map[string]*host{}}
	l.slurm, _ = allocation.Slurm(os.Getenv)
	for i, a := range o.apps {
		switch {
		case a.hosts != nil:
			l.pools = append(l.pools, &hostPool{entries: slices.Clone(a.hosts), apps: []int{i}})
		case i == 0:
			l.pools = append(l.pools, &hostPool{entries: []hostfile.Host{{Name: localhost}}, apps: []int{i}})
		default:
			l.pools[0].apps = append(l.pools[0].apps, i)
		}
	}
	for _, p := range l.pools {
		if n := l.wanted(p); n > 0 {
			p.entries = p.entries[:min(n, len(p.entries))]
		}
		for i := range p.entries {
			entry := &p.entries[i]
			entry.Slots = cmp.Or(o.perHost, entry.Slots)
			if l.byKey[entry.Key()] == nil {
				h := &host{Host: *entry, local: isLocal(*entry, o.rsh != nil)}
				l.hosts, l.byKey[entry.Key()] = append(l.hosts, h), h
			}
		}
	}
	return l, nil
}

// isLocal reports whether a host needs no ssh. A loopback address with a
// custom ssh is taken to be a tunnel or a container.
func isLocal(h hostfile.Host, customSSH bool) bool {
	if h.User != "" {
		return false
	}
	if addr, err := netip.ParseAddr(h.Name); err == nil {
		return addr.IsLoopback() && !customSSH
	}
	own, _ := os.Hostname()
	short, _, _ := strings.Cut(own, ".")
	return h.Key() == localhost || strings.EqualFold(h.Name, own) || strings.EqualFold(h.Name, short)
}

// wanted returns the number of ranks in a pool, or 0 for one per slot.
func (l *layout) wanted(p *hostPool) int {
	if len(p.apps) == 1 && (len(l.apps) == 1 || l.apps[p.apps[0]].hosts != nil) {
		return l.apps[p.apps[0]].n
	}
	n := 0
	for _, i := range p.apps {
		n += max(l.apps[i].n, 1)
	}
	return n
}

// hostsWithoutSlots returns the remote hosts that have no number of slots. Placement needs their number of cores.
func (l *layout) hostsWithoutSlots() []*host {
	var hosts []*host
	for _, p := range l.pools {
		for _, entry := range p.entries {
			if h := l.byKey[entry.Key()]; entry.Slots == 0 && !h.local && !slices.Contains(hosts, h) {
				hosts = append(hosts, h)
			}
		}
	}
	return hosts
}

// place hands out the ranks and returns each one's host. A host whose cores
// are unknown is taken to have as many as this one.
func (l *layout) place() ([]*host, error) {
	own := proto.OwnRoom()
	byApp := make([][]*host, len(l.apps))
	for _, p := range l.pools {
		slots := 0
		for i := range p.entries {
			entry := &p.entries[i]
			entry.Slots = cmp.Or(entry.Slots, l.slotsIn(cmp.Or(l.byKey[entry.Key()].room, own)))
			slots += entry.Slots
		}
		n := cmp.Or(l.wanted(p), slots)
		if n > hostfile.MaxRanks {
			return nil, proto.Errorf(proto.StatusUsage, "%d ranks are more than the limit of %d", n, hostfile.MaxRanks)
		}
		placed, err := hostfile.Place(p.entries, n, l.byNode)
		if err != nil {
			return nil, proto.Errorf(proto.StatusUsage, "%v", err)
		}
		for _, i := range p.apps {
			if len(p.apps) > 1 {
				n = max(l.apps[i].n, 1)
			}
			for _, entry := range placed[:n] {
				byApp[i] = append(byApp[i], l.byKey[p.entries[entry].Key()])
			}
			placed = placed[n:]
		}
	}
	var byRank []*host
	for i, hosts := range byApp {
		for _, h := range hosts {
			h.ranks = append(h.ranks, proto.Rank{Rank: len(byRank), App: i})
			byRank = append(byRank, h)
		}
	}
	return byRank, nil
}

func dryRun(o *options) error {
	l, err := newLayout(o)
	if err != nil {
		return err
	}
	for _, a := range o.apps {
		if err := l.checkWorkers(settings.FromEnviron(o.environ(a))); err != nil {
			return err
		}
	}
	if hosts := l.hostsWithoutSlots(); len(hosts) > 0 {
		warn("--dry-run contacts no host, and assumes that those without a number of slots, such as %s, have %d cores like this one",
			hosts[0].Name, proc.CPUs())
	}
	byRank, err := l.place()
	if err != nil {
		return err
	}
	w := bufio.NewWriter(os.Stdout)
	for rank, h := range byRank {
		fmt.Fprintln(w, rank, h.Name)
	}
	return w.Flush()
}
