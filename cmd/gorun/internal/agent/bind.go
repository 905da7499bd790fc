package agent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// bindRanks returns the CPUs of each of this host's ranks. A rank with none is not bound.
func (a *agent) bindRanks() ([][]int, error) {
	b := a.plan.Bind
	sets := make([][]int, len(a.plan.Ranks))
	if b.To == proto.BindNone && !b.Report {
		return sets, nil
	}
	machine, err := proc.Topology()
	if err == nil {
		sets, err = bind(b, len(sets), machine)
	}
	// The default must work everywhere.
	if err != nil && b.To != proto.BindShare && b.To != proto.BindNone {
		return nil, fmt.Errorf("cannot bind ranks on host %s: %w", a.plan.Host, err)
	}
	if b.Report {
		var report proto.Bound
		for _, cpus := range sets {
			report.Places = append(report.Places, describePlace(cpus, machine))
		}
		a.gorun.Send(report)
	}
	return sets, nil
}

func bind(b proto.Binding, ranks int, machine []proc.Core) ([][]int, error) {
	switch b.To {
	case proto.BindShare:
		return shares(machine, ranks), nil
	case proto.BindThread:
		return groups(threads(machine), b.Count, ranks, "hardware threads")
	case proto.BindCore:
		return groups(machine, b.Count, ranks, "cores")
	case proto.BindNode:
		return domains(machine, ranks, nodeOf), nil
	case proto.BindSocket:
		return domains(machine, ranks, socketOf), nil
	default:
		return make([][]int, ranks), nil
	}
}

func nodeOf(c proc.Core) int   { return c.Node }
func socketOf(c proc.Core) int { return c.Socket }

func cpusOf(cores []proc.Core) (cpus []int) {
	for _, c := range cores {
		cpus = append(cpus, c.CPUs...)
	}
	return cpus
}

// threads makes each hardware thread a core of its own.
func threads(cores []proc.Core) (all []proc.Core) {
	for _, c := range cores {
		for _, cpu := range c.CPUs {
			all = append(all, proc.Core{CPUs: []int{cpu}, Socket: c.Socket, Node: c.Node})
		}
	}
	return all
}

// shares divides the cores among the ranks, or their hardware threads if the cores are too few. Left to itself, the
// kernel often wakes a rank on the CPU of the rank that woke it, and takes milliseconds to part them. Every CPU is given
// out, so that jobs that share a host overlap evenly.
//
// More ranks than CPUs are dealt out to the CPUs if each then gets the same number. Otherwise the kernel does better, by
// moving ranks about.
func shares(cores []proc.Core, ranks int) [][]int {
	if ranks > len(cores) {
		cores = threads(cores)
	}
	sets := make([][]int, ranks)
	for rank := range sets {
		switch {
		case ranks%len(cores) == 0:
			sets[rank] = cores[rank%len(cores)].CPUs
		case ranks > 1 && ranks < len(cores):
			sets[rank] = cpusOf(cores[rank*len(cores)/ranks : (rank+1)*len(cores)/ranks])
		}
	}
	return sets
}

// groups gives each rank count neighbouring cores, and starts again from the first when it runs out. It leaves cores
// unused to keep each rank within a NUMA node, or else a socket, if the rest suffice.
func groups(cores []proc.Core, count, ranks int, unit string) ([][]int, error) {
	if count > len(cores) {
		return nil, fmt.Errorf("each is to get %d %s, and gorun may use only %d there", count, unit, len(cores))
	}
	var sets [][]int
	for _, domain := range []func(proc.Core) int{nodeOf, socketOf, func(proc.Core) int { return 0 }} {
		sets = nil
		for rest := cores; len(rest) >= count; {
			if slices.ContainsFunc(rest[:count], func(c proc.Core) bool { return domain(c) != domain(rest[0]) }) {
				rest = rest[1:]
			} else {
				sets, rest = append(sets, cpusOf(rest[:count])), rest[count:]
			}
		}
		if len(sets) >= ranks {
			break
		}
	}
	return slices.Repeat(sets, ranks/len(sets)+1)[:ranks], nil
}

// domains gives each rank the NUMA node or socket that holds the middle of its share of the cores. So neighbours share
// one, and each has ranks in proportion to the cores that the job may use there.
func domains(cores []proc.Core, ranks int, domain func(proc.Core) int) [][]int {
	cpus := map[int][]int{}
	for _, c := range cores {
		cpus[domain(c)] = append(cpus[domain(c)], c.CPUs...)
	}
	sets := make([][]int, ranks)
	for rank := range sets {
		sets[rank] = cpus[domain(cores[((2*rank+1)*len(cores)-1)/(2*ranks)])]
	}
	return sets
}

func describePlace(cpus []int, machine []proc.Core) string {
	if cpus == nil {
		return "not bound"
	}
	var sockets, nodes []int
	for _, c := range threads(machine) {
		if slices.Contains(cpus, c.CPUs[0]) {
			sockets, nodes = append(sockets, c.Socket), append(nodes, c.Node)
		}
	}
	return fmt.Sprintf("socket %s, NUMA node %s, CPU %s", ranges(sockets), ranges(nodes), ranges(cpus))
}

// ranges writes a set of numbers as Linux and taskset do, such as 0-3,8.
func ranges(numbers []int) string {
	var parts []string
	for rest := slices.Compact(slices.Sorted(slices.Values(numbers))); len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		part := strconv.Itoa(rest[0])
		if n > 1 {
			part += "-" + strconv.Itoa(rest[n-1])
		}
		parts, rest = append(parts, part), rest[n:]
	}
	return strings.Join(parts, ",")
}
