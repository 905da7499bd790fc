// Package allocation finds the hosts that a batch system or an operator has set aside for a job, in the variables and
// files that each one documents.
package allocation

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
)

// An Env looks up a variable, as os.Getenv does. An empty one counts as not set.
type Env func(name string) string

// A SlurmJob is the Slurm allocation that gorun runs in.
type SlurmJob struct {
	ID string
	// Nodes is in Slurm's order, one component after another.
	Nodes []SlurmNode
	// Heterogeneous says that the job has several components, so srun needs --het-group.
	Heterogeneous bool
	// Self is the node that gorun runs on. It is empty in a shell that salloc started on a login host.
	Self string

	byName map[string]int
}

// A SlurmNode is one component's share of a node.
type SlurmNode struct {
	// Name is the NodeName, which need not be a host name.
	Name string
	// Group numbers the component, from 0.
	Group int
}

// Slurm returns nil outside a Slurm allocation.
func Slurm(env Env) (*SlurmJob, error) {
	j := &SlurmJob{ID: cmp.Or(env("SLURM_JOB_ID"), env("SLURM_JOBID")), Self: env("SLURMD_NODENAME"), byName: map[string]int{}}
	if j.ID == "" {
		return nil, nil
	}
	groups, _ := strconv.Atoi(env("SLURM_HET_SIZE"))
	j.Heterogeneous = groups > 1
	for group := range max(groups, 1) {
		name := "SLURM_JOB_NODELIST"
		if j.Heterogeneous {
			name += "_HET_GROUP_" + strconv.Itoa(group)
		}
		names, err := hostfile.Expand(env(name))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if names == nil {
			return nil, fmt.Errorf("SLURM_JOB_ID is set, but %s is not", name)
		}
		for _, name := range names {
			if _, known := j.Node(name); !known {
				j.byName[strings.ToLower(name)] = len(j.Nodes)
			}
			j.Nodes = append(j.Nodes, SlurmNode{Name: name, Group: group})
		}
	}
	return j, nil
}

// Node finds a node by its name in a list of hosts. j may be nil.
func (j *SlurmJob) Node(name string) (SlurmNode, bool) {
	if j != nil {
		if i, ok := j.byName[strings.ToLower(name)]; ok {
			return j.Nodes[i], true
		}
	}
	return SlurmNode{}, false
}
