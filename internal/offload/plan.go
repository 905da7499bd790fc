package offload

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// An assignment is what one shard is to do.
type assignment struct {
	// ranks has the local numbers of the ranks that it serves.
	ranks []int
	// cpus is nil unless its thread is bound.
	cpus []int
}

// plan divides the host's ranks among the shards of a worker in this process.
func (s *Spec) plan() ([]assignment, error) {
	threads, err := s.threads(proc.CPUs())
	if err != nil {
		return nil, err
	}
	var nodes [][]int
	if s.RankCPUs != nil {
		nodes = proc.Nodes()
	}
	plan := assign(threads, s.LocalSize, s.RankCPUs, nodes)
	followRanks(plan, s.RankCPUs, proc.CPUs())
	return plan, nil
}

// followRanks binds each of several shards to its ranks' CPUs, if there are at least as many ranks as the worker has
// CPUs. No CPU is idle then, and left to itself the kernel often puts two shards on one.
func followRanks(plan []assignment, rankCPUs [][]int, cpus int) {
	if len(plan) == 1 || len(rankCPUs) < cpus || slices.ContainsFunc(rankCPUs, func(set []int) bool { return len(set) == 0 }) {
		return
	}
	for i := range plan {
		var all []int
		for _, rank := range plan[i].ranks {
			all = append(all, rankCPUs[rank]...)
		}
		slices.Sort(all)
		plan[i].cpus = slices.Compact(all)
	}
}

// threads returns the number of shards for a worker with that many CPUs. It lowers the default to what the process has
// the ports and descriptors for, but not a number that the user has chosen.
func (s *Spec) threads(cpus int) (int, error) {
	chosen, err := s.Settings.Threads()
	if err != nil {
		return 0, err
	}
	n := max(min(cmp.Or(chosen, s.DefaultThreads, cpus), s.LocalSize), 1)
	config := s.config(0)
	for chosen == 0 && n > 1 && (s.checkRoom(n) != nil || !config.HasDescriptorsForAll(n) || !s.hasPorts(n)) {
		n--
	}
	return n, s.checkRoom(n)
}

func (s *Spec) checkRoom(shards int) error {
	if int64(s.Ranks)*int64(shards)+int64(s.Index) >= int64(bml.FirstForeign) {
		return fmt.Errorf("a job of %d ranks cannot number %d threads for each DPU worker: lower %s", s.Ranks, shards, settings.DPUThreads)
	}
	config := s.config(0)
	return config.CheckDescriptors(shards)
}

func (s *Spec) hasPorts(shards int) bool {
	first, last, _ := s.Settings.Ports() // the transport reports a bad range
	return first == 0 || s.config(0).LocalRanks+shards <= last-first+1
}

// ShardID returns the peer id of one shard of the worker with the given Spec.Index.
func ShardID(ranks, index, shard int) btl.PeerID { return btl.PeerID(ranks*(1+shard) + index) }

// IndexOf returns the Spec.Index of the worker that a shard belongs to.
func IndexOf(ranks int, shard btl.PeerID) int { return int(shard) % ranks }

// config places a shard in its job.
func (s *Spec) config(shard int) bml.Config {
	c := bml.Config{
		Self: ShardID(s.Ranks, s.Index, shard), Ranks: s.Ranks, Ancestor: s.Ancestor,
		Host: s.Host, MultiHost: s.MultiHost, InProcess: s.InProcess, Secret: s.Secret, Settings: s.Settings,
	}
	if !s.Remote {
		c.LocalRanks = s.LocalSize
	}
	return c
}

// assign gives each of at most as many shards as ranks a block of ranks. If every rank is bound within the given NUMA
// nodes, it keeps a node's ranks together and, given a shard for each node, binds the shards to their ranks' nodes.
func assign(shards, ranks int, rankCPUs, nodes [][]int) []assignment {
	groups := groupByNode(rankCPUs, nodes)
	if len(groups) == 0 || len(rankCPUs) != ranks {
		all := make([]int, ranks)
		for i := range all {
			all[i] = i
		}
		return assignment{ranks: all}.split(shards)
	}
	if shards < len(groups) {
		var all assignment
		for _, g := range groups {
			all.ranks = append(all.ranks, g.ranks...)
		}
		return all.split(shards)
	}
	// Each further shard goes to the node whose shards have the most ranks each.
	shares := slices.Repeat([]int{1}, len(groups))
	for range shards - len(groups) {
		most := 0
		for i, g := range groups {
			if len(g.ranks)*shares[most] > len(groups[most].ranks)*shares[i] {
				most = i
			}
		}
		shares[most]++
	}
	var plan []assignment
	for i, g := range groups {
		plan = append(plan, g.split(shares[i])...)
	}
	return plan
}

func (a assignment) split(n int) []assignment {
	parts := make([]assignment, n)
	for i := range parts {
		block := a.ranks[i*len(a.ranks)/n : (i+1)*len(a.ranks)/n]
		parts[i] = assignment{slices.Sorted(slices.Values(block)), a.cpus}
	}
	return parts
}

// groupByNode puts each rank on the node that has most of its CPUs, and returns the nodes that get any. It returns nil
// if a rank has no CPU on any node.
func groupByNode(rankCPUs, nodes [][]int) []assignment {
	groups := make([]assignment, len(nodes))
	for rank, cpus := range rankCPUs {
		home, most := 0, 0
		for i, node := range nodes {
			shared := 0
			for _, cpu := range cpus {
				if slices.Contains(node, cpu) {
					shared++
				}
			}
			if shared > most {
				home, most = i, shared
			}
		}
		if most == 0 {
			return nil
		}
		groups[home] = assignment{append(groups[home].ranks, rank), nodes[home]}
	}
	return slices.DeleteFunc(groups, func(g assignment) bool { return g.ranks == nil })
}
