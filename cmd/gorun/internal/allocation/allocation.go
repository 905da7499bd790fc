// Package allocation finds the hosts that a batch system or an operator has set aside for a job, in the variables and
// files that each one documents.
package allocation

import (
	"fmt"
	"os"
	"strconv"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// An Env looks up a variable, as os.Getenv does. An empty one counts as not set.
type Env func(name string) string

// A Process is what gorun knows of how it was started.
type Process struct {
	Env Env
	// Terminal says that it has a controlling terminal.
	Terminal bool
}

// Self describes this process.
func Self() Process {
	tty, err := os.Open("/dev/tty")
	if err == nil {
		tty.Close()
	}
	return Process{Env: os.Getenv, Terminal: err == nil}
}

// An Allocation is where a job runs if its command line names no hosts.
type Allocation struct {
	// Source is the variable that lists the hosts.
	Source string
	Hosts  []hostfile.Host
	// Ranks is the default number of ranks, or 0 for one per slot.
	Ranks int
	// CPUs is how many a batch system has granted on all hosts together, or 0 if it does not say.
	CPUs int
}

// systems is in the order of precedence. Each returns nil if it finds no trace of its system. A batch system knows
// what this job may use, whereas a default hostfile may be left over in a login script.
var systems = []func(Process) (*Allocation, error){
	slurm, pbs, lsf, gridEngine,
	defaultHostfile{path: "PRTE_MCA_prte_default_hostfile", slotsVar: "PRTE_MCA_prte_set_default_slots"}.read,
	defaultHostfile{path: "OMPI_MCA_orte_default_hostfile", slotsVar: "OMPI_MCA_orte_set_default_slots"}.read,
	defaultHostfile{path: "I_MPI_HYDRA_HOST_FILE", slotsVar: "I_MPI_PERHOST"}.read,
	defaultHostfile{path: "HYDRA_HOST_FILE", slots: 1}.read,
}

// Find returns nil if there is no allocation.
func Find(p Process) (*Allocation, error) {
	for _, system := range systems {
		a, err := system(p)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w (to ignore the allocation, name hosts, as in -H localhost:4)", err)
		case a != nil:
			return a, nil
		}
	}
	return nil, nil
}

// Slots returns the number of slots on all hosts, or 0 if that depends on their cores.
func (a *Allocation) Slots() (n int) {
	for _, h := range a.Hosts {
		if h.Slots == 0 {
			return 0
		}
		n += h.Slots
	}
	return n
}

// CheckAlone keeps several goruns that one launcher has started from each filling the whole allocation.
func (a *Allocation) CheckAlone(p Process) error {
	sizes := []string{settings.JobSize, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}
	if p.amongSlurmTasks() {
		sizes = append(sizes, "SLURM_STEP_NUM_TASKS")
	}
	for _, name := range sizes {
		if n, _ := strconv.Atoi(p.Env(name)); n > 1 {
			return fmt.Errorf("gorun was started as one of %d processes (%s), and each would start a job on all of %s: "+
				"run gorun once, without a launcher before it, or give each its own hosts, as in -H localhost:4", n, name, a.Source)
		}
	}
	return nil
}

// first returns the first of the variables that is set, or "".
func (env Env) first(names ...string) string {
	for _, name := range names {
		if env(name) != "" {
			return name
		}
	}
	return ""
}

// count returns 0 for a variable that is not set.
func (env Env) count(name string) (int, error) {
	if env(name) == "" {
		return 0, nil
	}
	return hostfile.ParseNumber(name, env(name), 1, hostfile.MaxRanks)
}

// missing is the error for a job that lacks a variable, or nil if the sign of such a job is not set either.
func (env Env) missing(name, sign string) error {
	if env(sign) == "" {
		return nil
	}
	return fmt.Errorf("%s is set, but %s is not", sign, name)
}
