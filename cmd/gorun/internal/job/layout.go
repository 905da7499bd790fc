package job

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/allocation"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/trace"
)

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
	if o.join.seat != nil {
		return joinedLayout(o), nil
	}
	l := &layout{options: o, byKey: map[string]*host{}}
	self := allocation.Self()
	// A broken allocation matters only if the hosts are to come from it, and makePools then says so.
	l.slurm, _ = allocation.Slurm(self.Env)
	err := l.makePools(self)
	if err == nil {
		err = l.findHosts(l.identity())
	}
	if err != nil {
		return nil, proto.Errorf(proto.StatusUsage, "%v", err)
	}
	return l, nil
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
	own := sync.OnceValue(proto.OwnRoom) // which reads two files for each CPU
	byApp := make([][]*host, len(l.apps))
	for _, p := range l.pools {
		slots, err := l.countSlots(p, own)
		if err != nil {
			return nil, proto.Errorf(proto.StatusUsage, "%v", err)
		}
		n := 0
		for _, i := range p.apps {
			n += cmp.Or(l.ranksOf(p, i), slots)
		}
		if n > hostfile.MaxRanks {
			return nil, proto.Errorf(proto.StatusUsage, "%d ranks are more than the limit of %d", n, hostfile.MaxRanks)
		}
		l.warnOfMismatch(p, n)
		if l.byNode {
			p.entries = hostfile.Merge(p.entries)
		}
		placed, err := hostfile.Place(p.entries, n, l.byNode)
		if err != nil {
			return nil, proto.Errorf(proto.StatusUsage, "%v", err)
		}
		for _, i := range p.apps {
			n := cmp.Or(l.ranksOf(p, i), slots)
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
	if err := l.checkMaxSlots(); err != nil {
		return nil, proto.Errorf(proto.StatusUsage, "%v", err)
	}
	if l.inputRank >= len(byRank) {
		return nil, proto.Errorf(proto.StatusUsage, "--stdin %d: the job's last rank is %d", l.inputRank, len(byRank)-1)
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
		warn("--dry-run contacts no host, and assumes that those without a number of slots, such as %s, have %d CPUs like this one",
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
