package job

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/allocation"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/step"
)

// startSteps gives an agent to each of the hosts that is a node of the Slurm allocation. That includes gorun's own,
// where gorun may be outside the job's cgroup, as in salloc's shell, or confined to one task's share of it.
func (s *setup) startSteps(ctx context.Context, hosts []*host) error {
	if s.rsh != nil || s.slurm == nil || s.staysInItsStep() || !step.Available() {
		return nil
	}
	components := map[int]map[string]*host{}
	for _, h := range hosts {
		node, ok := s.slurm.Node(h.Name)
		if !ok || h.agent != nil || h.User != "" || h.Port != 0 {
			continue
		}
		if !s.slurm.Heterogeneous {
			node.Group = step.NoComponent
		}
		if components[node.Group] == nil {
			components[node.Group] = map[string]*host{}
		}
		components[node.Group][node.Name] = h
	}
	for component, byNode := range components {
		started, err := step.Start(ctx, s.shell.Installer, component, slices.Sorted(maps.Keys(byNode)))
		if ctx.Err() != nil && err != nil {
			return fmt.Errorf("%w while starting the agents with srun", context.Cause(ctx))
		} else if err != nil {
			return fmt.Errorf("cannot start the agents with srun: %w", err)
		}
		s.steps = append(s.steps, started)
		for node, h := range byNode {
			h.agent, h.local = started.Agents[node], false
		}
	}
	return nil
}

// staysInItsStep reports whether the job needs only the node on which Slurm has started gorun, as a batch script or as
// one of several steps that share the allocation. It then has the share that was meant for it. The shell of srun --pty
// does not: it is one task of many.
func (s *setup) staysInItsStep() bool {
	return len(s.hosts) == 1 && s.hosts[0].local && s.slurm.Self != "" && !allocation.Self().InSlurmShell()
}
